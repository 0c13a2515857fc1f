"""Traces and usage, as text and as spans. `docs/traces.md` is the manual."""
