import sys

import pytest

from harness import HarnessError
from harness_cli.input import clipboard

PNG = b"\x89PNG"


@pytest.fixture
def desktop(tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME", "WSL_INTEROP"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(kind, program, script):
        monkeypatch.setattr(sys, "platform", "darwin" if kind == "mac" else "linux")
        monkeypatch.setenv(kind, "stand-in")
        (tmp_path / program).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / program).chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("kind", "program", "script", "content"),
    [
        ("mac", "osascript", 'case "$2" in *PNGf*) echo "«data PNGf89504E47»";; esac', PNG),
        ("mac", "pbpaste", "printf words", "words"),
        ("WSL_DISTRO_NAME", "powershell.exe", r"printf 'iVBORw==\r\n'", PNG),
        ("DISPLAY", "xclip", r"printf '\211PNG'", PNG),
        # Some owners of the selection give their text, whatever type is asked for.
        ("DISPLAY", "xclip", "printf words", "words"),
    ],
)
async def test_each_desktop_gives_its_image_or_text(desktop, kind, program, script, content):
    desktop(kind, program, script)
    assert await clipboard.read() == content


async def test_a_missing_program_and_an_empty_clipboard_are_named(desktop):
    desktop("WAYLAND_DISPLAY", "other", "")
    with pytest.raises(HarnessError, match="Install wl-clipboard"):
        await clipboard.read()
    assert not await clipboard.write("text")
    desktop("WAYLAND_DISPLAY", "wl-paste", "exit 1")
    with pytest.raises(HarnessError, match="no image or text"):
        await clipboard.read()
