"""`harness trace` and `harness usage`."""

from harness_cli.traces.commands import trace, usage

__all__ = ["trace", "usage"]
