"""`python -m pqsvm`."""

from pqsvm.cli import main

main()
