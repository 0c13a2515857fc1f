"""The proxy through which sandboxed commands reach the network."""
