"""Tuning, evaluating and comparing models on a table."""
