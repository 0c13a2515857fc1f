"""Benchmarks. `docs/internals/figures.md` has their methods and results."""
