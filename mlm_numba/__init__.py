"""The Minimal Learning Machine, compiled."""
