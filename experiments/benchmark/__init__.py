"""The benchmark: every time beside its baseline and its floor, all measured in one run."""
