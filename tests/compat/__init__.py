"""What a release promises: see docs/compatibility.md."""
