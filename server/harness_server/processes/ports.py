"""Finds the TCP ports that a command's processes listen on. Without /proc, as on macOS, it finds none."""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness_server.processes.process import Child

_LISTEN = "0A"
# A socket that listens on every address is reached on loopback.
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
MAX_PORTS = 20


def listening(child: Child) -> dict[int, str]:
    """Returns the lowest ports that a command listens on, each with the address to connect to. Blocks."""
    processes = [child.proc / str(pid) for pid in child.pids()]
    owners = {inode: process for process in processes for inode in _socket_inodes(process)}
    found: dict[int, str] = {}
    # Any one process shows the table of the network that they share. The first may have just ended.
    for process in dict.fromkeys(owners.values()):
        with suppress(OSError):
            found = {port: host for inode, host, port in _listeners(process) if inode in owners}
            break
    return dict(sorted(found.items())[:MAX_PORTS])


def _socket_inodes(process: Path) -> Iterator[str]:
    with suppress(OSError):
        for descriptor in os.listdir(process / "fd"):
            with suppress(OSError):
                if (target := os.readlink(f"{process}/fd/{descriptor}")).startswith("socket:["):
                    yield target.removeprefix("socket:[").removesuffix("]")


def _listeners(process: Path) -> Iterator[tuple[str, str, int]]:
    """Yields the inode, address and port of each listening socket on a process's network."""
    for name, family in (("tcp6", socket.AF_INET6), ("tcp", socket.AF_INET)):
        table = process / "net" / name
        if family == socket.AF_INET6 and not table.exists():
            continue
        for line in table.read_text().splitlines()[1:]:
            fields = line.split()
            if fields[3] == _LISTEN:
                address, port = fields[1].split(":")
                # The kernel prints an address as 32-bit words in the machine's byte order.
                words = (int(address[at : at + 8], 16) for at in range(0, len(address), 8))
                host = socket.inet_ntop(family, b"".join(struct.pack("=I", word) for word in words))
                yield fields[9], _WILDCARDS.get(host, host), int(port, 16)
