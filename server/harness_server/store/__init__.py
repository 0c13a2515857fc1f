"""What the daemon keeps in SQLite: sessions' logs, approvals, grants, devices, notes and spending."""
