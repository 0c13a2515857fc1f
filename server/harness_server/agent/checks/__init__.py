"""Verifies a turn before it ends, with the user's checks and the answer's JSON Schema."""
