"""Redacts secrets from tool output."""

from harness_server.redaction.redactor import Redactor

__all__ = ["Redactor"]
