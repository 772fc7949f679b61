"""People's files in, columns out."""
