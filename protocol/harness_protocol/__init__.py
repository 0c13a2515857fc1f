"""The messages that the daemon and its clients exchange."""

VERSION = "0.1.0"
PROTOCOL = 1
