"""The `pqsvm` command."""

from pqsvm.cli.app import main

__all__ = ["main"]
