"""The first stage: from inputs to predicted output distances."""
