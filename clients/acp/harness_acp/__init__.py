"""A bridge from the Agent Client Protocol, on stdio, to the daemon. `docs/editors.md` is its manual."""
