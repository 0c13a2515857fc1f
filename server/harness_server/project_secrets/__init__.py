"""Learns the values in a project's secret files, so that they can be redacted wherever they turn up."""

from harness_server.project_secrets.project import ProjectSecrets, ProjectSecretsCache

__all__ = ["ProjectSecrets", "ProjectSecretsCache"]
