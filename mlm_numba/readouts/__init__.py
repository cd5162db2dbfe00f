"""The last step: a readout turns the first stage's weights or outputs into an answer."""
