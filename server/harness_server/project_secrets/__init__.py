"""Learns the values in a project's secret files, so that they can be redacted wherever they turn up."""

from harness_server.project_secrets.project import Projects, ProjectSecrets

__all__ = ["ProjectSecrets", "Projects"]
