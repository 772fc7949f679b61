"""Tuning, evaluating and comparing classifiers on a table."""
