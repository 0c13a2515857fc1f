"""The events of a session's log, a class for each type."""

from harness_protocol.events import *  # noqa: F403
