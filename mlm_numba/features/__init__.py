"""The first step of a fit: a table becomes numbers."""
