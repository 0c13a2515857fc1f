"""`harness evolve`: from a failure that recurs to one change, tried on the evals."""
