"""The second stage: from references and predicted distances to an answer."""
