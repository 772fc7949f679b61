"""From a code matrix and settings to trained machines, for estimators and for model selection."""
