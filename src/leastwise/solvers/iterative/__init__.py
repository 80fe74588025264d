"""What surrounds any iterative solver, from a problem to an estimate. Start at `driver`."""
