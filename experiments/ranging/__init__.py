"""Positions from simulated, public or your own ranges: which method comes nearest."""
