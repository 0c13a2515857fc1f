"""The WebSocket JSON-RPC endpoint."""
