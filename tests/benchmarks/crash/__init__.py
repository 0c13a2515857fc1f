"""Kills a real daemon again and again, and checks that it keeps its promises. Start at `run.py`."""
