"""Hook logic that runs no process: which hooks match, the JSON they read, and what their output means."""
