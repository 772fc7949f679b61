"""Linear machines with any norm."""
