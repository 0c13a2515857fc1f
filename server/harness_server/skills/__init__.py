"""Finds skills and command files, and renders them as text for the model."""
