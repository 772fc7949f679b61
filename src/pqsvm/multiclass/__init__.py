"""Code matrices, decoding and probabilities."""
