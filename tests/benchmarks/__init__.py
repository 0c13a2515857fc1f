"""What `make bench`, `make crash`, `make soak` and `make live` run."""
