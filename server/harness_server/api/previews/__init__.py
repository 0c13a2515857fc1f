"""Previews: a reverse proxy from a browser to a job's port, on an origin of its own."""
