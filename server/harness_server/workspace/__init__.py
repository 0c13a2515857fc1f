"""What the daemon does on the machine for a session: processes and their output."""
