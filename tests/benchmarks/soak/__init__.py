"""Keeps a real daemon busy among bad clients and a bad model, and looks for leaks. Start at `run.py`."""
