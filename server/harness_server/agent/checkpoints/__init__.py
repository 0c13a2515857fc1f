"""Records which files a session changes, by tracing its commands or by comparing with a baseline."""
