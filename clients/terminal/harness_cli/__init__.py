"""The terminal client: the `harness` command and its chat."""
