"""The fitted model and its heads; codes, decoding and probabilities."""
