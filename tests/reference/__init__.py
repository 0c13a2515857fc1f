"""Generates the manual's reference for commands and settings from the code. `make reference` runs it."""
