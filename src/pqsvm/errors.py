"""The exceptions that callers may want to tell apart."""


class NotSeparableError(ValueError):
    """A hard margin (`C=inf`) was asked for, and no plane separates the classes."""
