"""Verifies a turn before it ends: the user's checks, and the schema that an answer must fit."""
