"""What a release promises: see docs/reference/compatibility.md."""
