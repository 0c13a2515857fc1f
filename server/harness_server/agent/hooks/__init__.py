"""Runs the user's hooks during a turn."""
