"""The third step of a fit: the regression on the distances to the references."""
