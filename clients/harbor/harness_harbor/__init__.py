"""The adapter with which Harbor scores Harness on benchmarks. `docs/evals.md` is its manual."""
