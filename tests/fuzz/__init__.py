"""Fuzz tests for Harness's own parsers. `make fuzz` runs them for longer."""
