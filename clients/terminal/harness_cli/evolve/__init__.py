"""`harness evolve`: finds a recurring failure, asks the model for one fix, and tests it on the evals."""
