"""The system calls that can change a file, and the seccomp filter that reports them."""

import os
import struct
from enum import Enum, auto
from functools import cache

from msgspec import Struct


class Effect(Enum):
    # Opens a file for writing, or truncates it.
    WRITE = auto()
    CHMOD = auto()
    # Makes a link or a special file, and fails if the name is taken.
    CREATE = auto()
    MKDIR = auto()
    REMOVE = auto()
    RENAME = auto()
    # Changes which file a path leads to.
    MOUNT = auto()


class Syscall(Struct, frozen=True):
    """A system call's effect, and the positions of its arguments."""

    effect: Effect
    # For each file: the descriptor that its path starts from, and the path. Either can be missing.
    files: tuple[tuple[int | None, int | None], ...] = ()
    # The flags of `open`, or those of `renameat2`.
    flags: int | None = None
    # Whether `flags` is the address of the flags, which the filter cannot read.
    indirect: bool = False


WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
X86_64, I386, AARCH64 = 0xC000003E, 0x40000003, 0xC00000B7
# The architectures whose programs a machine runs, and its number for `seccomp` itself.
MACHINES = {"x86_64": ((X86_64, I386), 317), "aarch64": ((AARCH64,), 277)}

_PATH, _AT = ((None, 0),), ((0, 1),)
# By name: the call, and its numbers on x86-64, i386 and AArch64.
_TABLE: dict[str, tuple[Syscall, int | None, int | None, int | None]] = {
    "open": (Syscall(Effect.WRITE, _PATH, flags=1), 2, 5, None),
    "openat": (Syscall(Effect.WRITE, _AT, flags=2), 257, 295, 56),
    "openat2": (Syscall(Effect.WRITE, _AT, flags=2, indirect=True), 437, 437, 437),
    "creat": (Syscall(Effect.WRITE, _PATH), 85, 8, None),
    "truncate": (Syscall(Effect.WRITE, _PATH), 76, 92, 45),
    "truncate64": (Syscall(Effect.WRITE, _PATH), None, 193, None),
    "chmod": (Syscall(Effect.CHMOD, _PATH), 90, 15, None),
    "fchmod": (Syscall(Effect.CHMOD, ((0, None),)), 91, 94, 52),
    "fchmodat": (Syscall(Effect.CHMOD, _AT), 268, 306, 53),
    "fchmodat2": (Syscall(Effect.CHMOD, _AT), 452, 452, 452),
    "link": (Syscall(Effect.CREATE, ((None, 1),)), 86, 9, None),
    "linkat": (Syscall(Effect.CREATE, ((2, 3),)), 265, 303, 37),
    "symlink": (Syscall(Effect.CREATE, ((None, 1),)), 88, 83, None),
    "symlinkat": (Syscall(Effect.CREATE, ((1, 2),)), 266, 304, 36),
    "mknod": (Syscall(Effect.CREATE, _PATH), 133, 14, None),
    "mknodat": (Syscall(Effect.CREATE, _AT), 259, 297, 33),
    "mkdir": (Syscall(Effect.MKDIR, _PATH), 83, 39, None),
    "mkdirat": (Syscall(Effect.MKDIR, _AT), 258, 296, 34),
    "unlink": (Syscall(Effect.REMOVE, _PATH), 87, 10, None),
    "unlinkat": (Syscall(Effect.REMOVE, _AT), 263, 301, 35),
    "rmdir": (Syscall(Effect.REMOVE, _PATH), 84, 40, None),
    "rename": (Syscall(Effect.RENAME, ((None, 0), (None, 1))), 82, 38, None),
    "renameat": (Syscall(Effect.RENAME, ((0, 1), (2, 3))), 264, 302, 38),
    "renameat2": (Syscall(Effect.RENAME, ((0, 1), (2, 3)), flags=4), 316, 353, 276),
    "mount": (Syscall(Effect.MOUNT), 165, 21, 40),
    "move_mount": (Syscall(Effect.MOUNT), 429, 429, 429),
    "chroot": (Syscall(Effect.MOUNT), 161, 61, 51),
}
# By architecture and number.
SYSCALLS = {
    (arch, number): call
    for call, *numbers in _TABLE.values()
    for arch, number in zip((X86_64, I386, AARCH64), numbers, strict=True)
    if number is not None
}

_IO_URING_SETUP = 425
_X32_BIT = 0x40000000
# Classic BPF's opcodes, the offsets in `struct seccomp_data`, and seccomp's verdicts.
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCH, _ARGUMENTS = 0, 4, 16
_ALLOW, _NOTIFY, _ENOSYS = 0x7FFF0000, 0x7FC00000, 0x00050000 | 38

# An opcode, the instructions to skip if true and if false, and an operand.
_Instruction = tuple[int, int, int, int]


@cache
def seccomp_filter(machine: str) -> tuple[int, bytes]:
    """Returns the number of the `seccomp` system call on a machine in `MACHINES`, and the filter's code."""
    arches, seccomp = MACHINES[machine]
    code = [(_LOAD, 0, 0, _ARCH)]
    for arch in arches:
        code += _when(_IF_EQUAL, arch, _filter_for(arch))
    return seccomp, b"".join(struct.pack("HBBI", *each) for each in (*code, *_verdict(_ENOSYS)))


def _filter_for(arch: int) -> list[_Instruction]:
    code = [(_LOAD, 0, 0, _NUMBER)]
    # io_uring opens and removes files with no system call. Programs fall back when it is missing.
    code += _when(_IF_EQUAL, _IO_URING_SETUP, _verdict(_ENOSYS))
    code += _when(_IF_ANY_BIT, _X32_BIT, _verdict(_ENOSYS))
    for (each, number), call in SYSCALLS.items():
        if each != arch:
            continue
        body = _verdict(_NOTIFY)
        if call.effect is Effect.WRITE and call.flags is not None and not call.indirect:
            load = _LOAD, 0, 0, _ARGUMENTS + 8 * call.flags
            body = [load, *_when(_IF_ANY_BIT, WRITE_FLAGS, body), *_verdict(_ALLOW)]
        code += _when(_IF_EQUAL, number, body)
    return code + _verdict(_ALLOW)


def _when(test: int, operand: int, body: list[_Instruction]) -> list[_Instruction]:
    return [(test, 0, len(body), operand), *body]


def _verdict(verdict: int) -> list[_Instruction]:
    return [(_RETURN, 0, 0, verdict)]
