"""The tuner: from training rows to distances and smoothings, for any targets."""
