"""Model files: a fitted model to plain arrays on disk, and back."""
