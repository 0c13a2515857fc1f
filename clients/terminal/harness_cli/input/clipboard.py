"""Reads and writes the system's clipboard, through whichever of its programs is installed."""

import asyncio
import base64
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from harness import HarnessError
from harness_protocol.limits import MAX_FRAME_IN, MIB

_TIMEOUT_SECONDS = 10
IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF")
# A file that was copied in Finder is also there as its icon, so its path comes first.
_MAC_FILE = (
    "if (clipboard info for «class furl») is not {} then POSIX path of (the clipboard as «class furl»)"
)
_POWERSHELL = ("powershell.exe", "-NoProfile", "-NonInteractive", "-STA", "-Command")
_WINDOWS_IMAGE = (
    "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; "
    "$image = [Windows.Forms.Clipboard]::GetImage(); if ($image) { $png = New-Object IO.MemoryStream; "
    "$image.Save($png, [Drawing.Imaging.ImageFormat]::Png); [Convert]::ToBase64String($png.ToArray()) }"
)
_WINDOWS_TEXT = "[Console]::OutputEncoding = [Text.Encoding]::UTF8; [Console]::Write((Get-Clipboard -Raw))"
_XCLIP = ("xclip", "-selection", "clipboard")


@dataclass(frozen=True)
class _Reader:
    command: Sequence[str]
    image: bool = False
    decode: Callable[[bytes], bytes] = bytes


def _apple_data(output: bytes) -> bytes:
    return bytes.fromhex(output.decode().strip().removeprefix("«data PNGf").removesuffix("»"))


def _is_wsl() -> bool:
    return bool(os.environ.get("WSL_DISTRO_NAME") or os.environ.get("WSL_INTEROP"))


def _readers() -> Iterator[_Reader]:
    if sys.platform == "darwin":
        yield _Reader(("osascript", "-e", _MAC_FILE), decode=bytes.strip)
        yield _Reader(("osascript", "-e", "the clipboard as «class PNGf»"), True, _apple_data)
        yield _Reader(("pbpaste",))
    if _is_wsl():
        yield _Reader((*_POWERSHELL, _WINDOWS_IMAGE), True, base64.b64decode)
        yield _Reader((*_POWERSHELL, _WINDOWS_TEXT))
    if os.environ.get("WAYLAND_DISPLAY"):
        yield from (_Reader(("wl-paste", "--type", f"image/{kind}"), True) for kind in ("png", "jpeg"))
        yield _Reader(("wl-paste", "--no-newline", "--type", "text"))
    if os.environ.get("DISPLAY"):
        yield from (_Reader((*_XCLIP, "-o", "-t", f"image/{kind}"), True) for kind in ("png", "jpeg"))
        yield _Reader((*_XCLIP, "-o"))


def _writers() -> Iterator[tuple[Sequence[str], str]]:
    """Yields each program that can copy, with the encoding that it reads."""
    if sys.platform == "darwin":
        yield ("pbcopy",), "utf-8"
    if _is_wsl():
        yield ("clip.exe",), "utf-16"
    if os.environ.get("WAYLAND_DISPLAY"):
        yield ("wl-copy",), "utf-8"
    if os.environ.get("DISPLAY"):
        yield _XCLIP, "utf-8"
        yield ("xsel", "--clipboard", "--input"), "utf-8"


async def read() -> bytes | str:
    """Returns the clipboard's image, or else its text."""
    if not (readers := [each for each in _readers() if shutil.which(each.command[0])]):
        raise HarnessError(f"Cannot read the clipboard: {_why_unreadable()}. Or give the image's path.")
    for reader in readers:
        with suppress(OSError, ValueError):
            data = reader.decode(await _output(reader.command))
            if reader.image and data.startswith(IMAGE_SIGNATURES):
                return data
            if not reader.image and data and b"\0" not in data:
                return data.decode(errors="replace")
    raise HarnessError(f"`{readers[0].command[0]}` found no image or text on the clipboard.")


def _why_unreadable() -> str:
    if _is_wsl():
        return "powershell.exe is not on the PATH. Add it"
    if os.environ.get("WAYLAND_DISPLAY"):
        return "wl-paste is missing. Install wl-clipboard"
    if os.environ.get("DISPLAY"):
        return "xclip is missing. Install it"
    return "this terminal has no desktop, as over SSH. Use your terminal's own paste key for text"


async def _output(command: Sequence[str]) -> bytes:
    quiet = subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        *command, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet
    )
    assert process.stdout
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            await process.stdout.readexactly(MAX_FRAME_IN + 1)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
    except TimeoutError:
        raise HarnessError(f"`{command[0]}` did not answer. Copy it again, or give its path.") from None
    finally:
        if not process.stdout.at_eof():
            with suppress(ProcessLookupError):
                process.kill()
        await process.communicate()
    raise HarnessError(f"The clipboard holds over {MAX_FRAME_IN // MIB} MiB. Copy something smaller.")


async def write(text: str) -> bool:
    """Copies text. Returns False if no program could, or if it would copy on the far side of SSH."""
    if os.environ.get("SSH_CONNECTION") and not os.environ.get("DISPLAY"):
        return False
    for command, encoding in _writers():
        with suppress(OSError, subprocess.SubprocessError):
            # xclip stays behind to serve the text: it must hold no pipe, and outlive this terminal.
            await asyncio.to_thread(
                subprocess.run,
                command,
                input=text.encode(encoding, "replace"),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_TIMEOUT_SECONDS,
                start_new_session=True,
                check=True,
            )
            return True
    return False
