"""The scikit-learn estimators: they validate once, then delegate."""
