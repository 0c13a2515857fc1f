"""Collects the values in a project's secret files, so that they are redacted wherever they appear."""

from harness_server.project_secrets.project import ProjectSecrets, ProjectSecretsCache

__all__ = ["ProjectSecrets", "ProjectSecretsCache"]
