"""Normalises host names and IP addresses, and classifies them as public or private. Does no DNS lookups."""

import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import unquote

from harness_server.common.regex import lazy_regex

_NAME = lazy_regex(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
# No top-level domain is a number, so a host that ends in one is an IP address or invalid.
_ENDS_IN_NUMBER = lazy_regex(r"(.*\.)?(\d+|0x[0-9a-f]*)")
_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Older Pythons call the first two global. The last is the address of Azure's agent on every machine.
_NOT_PUBLIC = tuple(map(ip_network, ("192.0.0.0/24", "2001::/23", "168.63.129.16/32")))


def canonical(host: str) -> str:
    """Normalises a host to lower-case ASCII, with no trailing dot or brackets. Raises `ValueError`."""
    if ":" in host:
        address = IPv6Address(host.removeprefix("[").removesuffix("]").partition("%")[0])
        return str(address.ipv4_mapped or address)
    name = unquote(host)
    if not name.isascii():
        import idna

        name = idna.encode(name, uts46=True).decode()
    name = name.lower().rstrip(".")
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise ValueError("it is not a host's name")
    if not _ENDS_IN_NUMBER.fullmatch(name):
        return name
    try:
        # inet_aton reads 127.1, 0x7f000001 and 0177.0.0.1 as a resolver would.
        return str(IPv4Address(socket.inet_aton(name)))
    except OSError:
        raise ValueError("it is not an address") from None


def is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host))
    return False


def embedded_ipv4(host: str) -> str:
    """Returns the IPv4 address inside a NAT64 or 6to4 address. Any other host is returned unchanged."""
    if ":" not in host:
        return host
    address = IPv6Address(host)
    return str(IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else address.sixtofour or address)


def is_private(host: str) -> bool:
    """Whether a canonical host is known, without a DNS lookup, to be off the public internet."""
    if not is_address(host):
        return host.rpartition(".")[2] == "localhost"
    address = ip_address(embedded_ipv4(host))
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return True
    return not address.is_global or address.is_multicast or any(address in each for each in _NOT_PUBLIC)


def is_loopback(host: str) -> bool:
    """Whether a canonical host is known, without a DNS lookup, to mean the machine that connects."""
    if not is_address(host):
        return host.rpartition(".")[2] == "localhost"
    return ip_address(host).is_loopback or ip_address(host).is_unspecified


def with_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
