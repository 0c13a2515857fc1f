"""The daemon's SQLite storage: session logs, approvals, grants, devices, notes and usage."""
