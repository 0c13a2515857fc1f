"""The messages that the daemon and its clients exchange. No I/O happens here."""

VERSION = "0.1.0"
PROTOCOL = 1
