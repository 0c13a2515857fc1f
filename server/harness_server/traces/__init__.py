"""Builds a session's trace from its log: turns, steps and calls, with their time and cost."""
