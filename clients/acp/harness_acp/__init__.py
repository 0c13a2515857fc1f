"""A bridge from the Agent Client Protocol, on stdio, to the daemon. `docs/reference/acp.md` is its manual."""
