"""Tools for trying out parts: checking one, and ranking it against the rest."""
