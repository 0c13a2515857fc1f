"""Renders a session's trace as text or as OpenTelemetry spans. `docs/traces.md` is the manual."""
