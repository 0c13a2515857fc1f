"""The daemon's process: its sockets, log, start and stop. `__main__` takes its lock."""
