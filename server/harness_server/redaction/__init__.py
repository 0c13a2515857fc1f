"""Takes secrets out of tool output."""

from harness_server.redaction.project import Scan
from harness_server.redaction.redactor import Redactor

__all__ = ["Redactor", "Scan"]
