"""The Harness daemon."""
