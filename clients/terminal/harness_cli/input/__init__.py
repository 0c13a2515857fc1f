"""Reads what the user supplies: keys, piped input, files and text from their editor."""
