"""Commits and pushes a session's work at the user's request, with the user's own git config and hooks."""
