"""From targets to a batch of problems, and from the solvers' solutions to a fitted model."""
