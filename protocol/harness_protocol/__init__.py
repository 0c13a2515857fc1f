"""The messages that the daemon and its clients exchange."""

VERSION = "0.2.0"
PROTOCOL = 1
