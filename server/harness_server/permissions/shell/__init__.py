"""Parses a bash command and works out what it would run, read and write."""
