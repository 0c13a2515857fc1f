"""Renders a session's trace as text or as OpenTelemetry spans. `docs/reference/traces.md` is the manual."""
