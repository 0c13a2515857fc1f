"""Evals and replays, as a client of the public protocol. `docs/evals.md` is the manual."""
