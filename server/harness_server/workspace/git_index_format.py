"""Reads and writes the entries of a git index file, in versions 2 to 4 of gitformat-index(5)."""

import hashlib
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from harness_server.common.regex import lazy_regex

_STAT_BYTES = 40
_MTIME = slice(8, 12)
_MODE = slice(24, 28)
_NAME_LENGTH = 0x0FFF
_STAGE = 0x3000
_EXTENDED = 0x4000
_INTENT_TO_ADD = 0x2000 << 16
_WORD_BITS = 64
# An entry of version 2 with SHA-1: 62 bytes, then a path that NULs pad to the end of an 8-byte block.
# A path without an end matches too, or the search would scan it again from each of its bytes.
_PLAIN_ENTRY = lazy_regex(rb"(?s).{62}(.\0|..(?:.{7}[^\0])*+.{0,8})")
# Version 4 shares the beginnings of paths, so a small file could otherwise fill the memory.
_MAX_GROWTH = 16


class Entry(Struct, frozen=True, gc=False):
    path: bytes
    stat: bytes
    oid: str
    # The stage and assume-unchanged bits, with the extended flags above them.
    flags: int

    @property
    def mode(self) -> int:
        return int.from_bytes(self.stat[_MODE], "big")

    @property
    def mtime(self) -> int:
        return int.from_bytes(self.stat[_MTIME], "big")

    @property
    def is_intended(self) -> bool:
        """Whether this is from `git add -N`, and so has no content yet."""
        return bool(self.flags & _INTENT_TO_ADD)

    def without_stat(self) -> "Entry":
        """Returns the entry in the form that makes git compare the file's content."""
        return replace(self, stat=(bytes(_MODE.start) + self.stat[_MODE]).ljust(_STAT_BYTES, b"\0"))


def read_index(data: bytes, read_shared: Callable[[str], bytes]) -> list[Entry]:
    """Returns an index's entries, or raises `ValueError`. A split index has most in a file that it names."""
    # The index does not say whether it uses SHA-1 or SHA-256, but only one of them parses.
    for hash_bytes in (20, 32):
        with suppress(ValueError, IndexError, struct.error):
            entries, link = _parse(data, hash_bytes)
            if not any(link[:hash_bytes]):
                return entries
            shared, _ = _parse(read_shared(f"sharedindex.{link[:hash_bytes].hex()}"), hash_bytes)
            return _unsplit(shared, entries, link[hash_bytes:])
    raise ValueError("not an index")


def read_paths(data: bytes, read_shared: Callable[[str], bytes]) -> list[bytes]:
    """Returns the paths of `read_index`, more quickly for the kind that git writes by default."""
    if data.startswith(b"DIRC\0\0\0\2") and hashlib.sha1(memoryview(data)[:-20]).digest() == data[-20:]:
        count = int.from_bytes(data[8:12], "big")
        padded = _PLAIN_ENTRY.findall(data, 12)[:count]
        with suppress(ValueError, struct.error):
            if not _link_extension(data, 12 + 62 * count + sum(map(len, padded)), 20):
                return [path.rstrip(b"\0") for path in padded]
    return [entry.path for entry in read_index(data, read_shared)]


def encode_index(entries: Sequence[Entry]) -> bytes:
    """Returns an index file with these sorted entries, of which there must be some. It has no caches."""
    version = 3 if any(entry.flags >> 16 for entry in entries) else 2
    parts = [struct.pack(">4sII", b"DIRC", version, len(entries))]
    for entry in entries:
        flags = entry.flags & 0xFFFF | min(len(entry.path), _NAME_LENGTH)
        more = entry.flags >> 16
        packed = struct.pack(">HH", flags | _EXTENDED, more) if more else struct.pack(">H", flags)
        row = entry.stat + bytes.fromhex(entry.oid) + packed + entry.path
        parts.append(row + bytes(8 - len(row) % 8))
    if any(entry.path.endswith(b"/") for entry in entries):
        parts.append(b"sdir" + bytes(4))
    data = b"".join(parts)
    return data + hashlib.new("sha1" if len(entries[0].oid) == 40 else "sha256", data).digest()


def _parse(data: bytes, hash_bytes: int) -> tuple[list[Entry], bytes]:
    """Returns the entries in one file, and its extension for a split index."""
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not an index")
    entries, start, path, room = [], 12, b"", _MAX_GROWTH * len(data)
    for _ in range(count):
        at = start + _STAT_BYTES + hash_bytes
        stat, oid = data[start : start + _STAT_BYTES], data[start + _STAT_BYTES : at].hex()
        flags = data[at] << 8 | data[at + 1]
        if flags & _EXTENDED:
            at += 2
            flags |= data[at] << 24 | data[at + 1] << 16
        shared, at = b"", at + 2
        if version == 4:
            # Version 4 stores a path as a number of bytes to drop from the previous one, and a new ending.
            drop = data[at] & 0x7F
            while data[at] & 0x80 and drop <= len(path):
                at += 1
                drop = (drop + 1) << 7 | data[at] & 0x7F
            shared, at = path[: len(path) - drop], at + 1
        end = data.index(0, at)
        path = shared + data[at:end]
        if (room := room - len(path)) < 0:
            raise ValueError("paths that are too long")
        if flags & _NAME_LENGTH != min(len(path), _NAME_LENGTH):
            raise ValueError("the wrong size of hash")
        entries.append(Entry(path, stat, oid, flags & ~(_NAME_LENGTH | _EXTENDED)))
        start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
    return entries, _link_extension(data, start, hash_bytes)


def _link_extension(data: bytes, start: int, hash_bytes: int) -> bytes:
    """Finds a split index's extension among those that begin at `start`."""
    link = b""
    while start < len(data) - hash_bytes:
        name, size = struct.unpack_from(">4sI", data, start)
        start += 8 + size
        link = data[start - size : start] if name == b"link" else link
    if start != len(data) - hash_bytes:
        raise ValueError("the wrong size of hash")
    return link


def _unsplit(shared: list[Entry], own: list[Entry], bitmaps: bytes) -> list[Entry]:
    """Applies a split index to its shared one. Two bitmaps say which entries it deletes and replaces."""
    second = 12 + 8 * int.from_bytes(bitmaps[4:8], "big")
    deleted, replaced = (list(_set_bits(each, len(shared))) for each in (bitmaps, bitmaps[second:]))
    found = dict(enumerate(shared))
    for at, entry in zip(replaced, own, strict=False):
        found[at] = replace(entry, path=shared[at].path)
    for at in deleted:
        found.pop(at, None)
    unique = {(entry.path, entry.flags & _STAGE): entry for entry in (*found.values(), *own[len(replaced) :])}
    return [unique[key] for key in sorted(unique)]


def _set_bits(bitmap: bytes, limit: int) -> Iterator[int]:
    """Yields the positions in an EWAH bitmap: runs of equal words, each followed by literal ones."""
    words = iter(struct.unpack_from(f">{int.from_bytes(bitmap[4:8], 'big')}Q", bitmap, 8) if bitmap else ())
    at = 0
    for marker in words:
        run = (marker >> 1 & 0xFFFFFFFF) * _WORD_BITS
        yield from range(at, min(at + run, limit)) if marker & 1 else ()
        at += run
        for _, word in zip(range(marker >> 33), words, strict=False):
            yield from (at + bit for bit in range(_WORD_BITS) if word >> bit & 1)
            at += _WORD_BITS
