"""The exceptions that callers may want to tell apart."""


class InputError(ValueError):
    """These settings cannot be fitted to these data. A search gives such a fit `error_score`."""


class NotSeparableError(InputError):
    """A hard margin (`C=inf`) was asked for, and no plane separates the classes."""
