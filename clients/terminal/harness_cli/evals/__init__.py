"""Scores models on tasks, and records and replays sessions. `docs/evals.md` is the manual."""
