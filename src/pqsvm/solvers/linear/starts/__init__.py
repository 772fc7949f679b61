"""Methods that only prepare a start. The Newton solver certifies it, or does the rest."""
