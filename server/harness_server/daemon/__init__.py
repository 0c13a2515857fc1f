"""The process: its lock, sockets, log, start and stop."""
