"""Missing values: a Gaussian mixture, and what is built on its conditional moments."""
