"""The adapter with which Harbor scores Harness on benchmarks. `docs/reference/evals.md` is its manual."""
