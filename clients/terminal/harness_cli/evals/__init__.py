"""Scores models on tasks, and records and replays sessions. `docs/reference/evals.md` is the manual."""
