"""A session's state as a pure fold of its event log, and the transitions that add to that log."""
