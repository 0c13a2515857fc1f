"""Live sessions: their logs, inboxes, approvals and subscribers."""
