"""Reads what the user supplies: keys, piped input, JSON files and text from their editor."""
