"""Benchmarks. `docs/figures.md` has their methods and results."""
