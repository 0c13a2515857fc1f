"""Writes to the terminal: plain text, a turn's progress and approval previews."""
