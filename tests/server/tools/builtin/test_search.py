import os
import shutil
import subprocess
import sys

import pytest


@pytest.fixture(autouse=True, params=[name for name in ("rg", "git") if shutil.which(name)])
def only_program(request, desk, tmp_path):
    """Each test runs with each program that this machine has, alone on the PATH."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / request.param).symlink_to(shutil.which(request.param))
    desk.env["PATH"] = str(tmp_path / "bin")


async def test_only_a_newline_ends_a_line(desk):
    desk.put("a", "a\n\f\nb\u2028c\rd\nMARK\n")
    assert await desk.text("search", pattern="MARK") == "a:4:MARK"


@pytest.mark.parametrize("name", ["-n", "-", "--", ":(top)a", "a:1:b", "*", "é ü", "new\nline"])
async def test_no_pattern_or_name_is_taken_for_an_option(desk, name):
    desk.put(name, "use --dry-run\n")
    desk.put("other", "nothing")
    hit = name.replace("\n", "\\n") + ":1:use --dry-run"
    assert await desk.text("search", pattern="--dry-run") == hit
    assert await desk.text("search", pattern="--dry-run", path=name) == hit


@pytest.mark.parametrize(
    "pattern", [r"^caf\w \d+$", "(?i)CAFÉ", r"\bcaf. (1|42)", "é [0-9]{2}", r"caf(?=é)", r"é\s4"]
)
async def test_patterns_mean_the_same_in_any_encoding(desk, pattern):
    encodings = ["utf-16", "utf-8", "utf-8-sig"]
    for encoding in encodings:
        desk.put(encoding, "café 42\r\ntea\r\n".encode(encoding))
    assert await desk.text("search", pattern=pattern) == "\n".join(f"{name}:1:café 42" for name in encodings)


async def test_what_is_searched(desk, tmp_path):
    for name in (".hidden", ".git/config", "build/a", "src/a.log", "src/b", "nested/.git/x", "nested/c"):
        desk.put(name, "MARK\n")
    desk.put(".gitignore", "build/\n")
    desk.put("src/.gitignore", "*.log\n")
    desk.put(".gitattributes", "* binary\n")
    desk.put("binary", b"MARK\n\0")
    desk.put("latin", b"\xe9 MARK\n")
    (tmp_path / "outside").write_text("MARK\n")
    (desk.folder / "link").symlink_to(tmp_path / "outside")
    os.mkfifo(desk.folder / "pipe")
    found = await desk.text("search", pattern="MARK")
    assert found == (
        ".hidden:1:MARK\nlatin:1:\ufffd MARK\nnested/c:1:MARK\nsrc/b:1:MARK\n"
        "[Not searched, being links: link. Give one as path to search it.]"
    )
    assert await desk.text("search", pattern="MARK", glob="**/*") == found
    assert await desk.text("search", pattern="MARK", path="build") == "build/a:1:MARK"
    assert await desk.text("search", pattern="MARK", path="src/a.log") == "src/a.log:1:MARK"
    assert await desk.text("search", pattern="MARK", path="../outside") == f"{tmp_path}/outside:1:MARK"
    assert "not a regular file" in await desk.failure("search", pattern="MARK", path="pipe")


async def test_a_byte_that_is_not_utf_8_hides_no_match(desk):
    desk.put("early", b"name = caf\xe9;\n")
    desk.put("late", b"\n" * 20_000 + b"name = caf\xe9;\n")
    found = await desk.text("search", pattern="name = .*;")
    assert found == "early:1:name = caf\ufffd;\nlate:20001:name = caf\ufffd;"


async def test_files_in_which_a_match_could_be_missed_are_named(desk):
    desk.put("sjis", "灯台\n".encode("shift_jis"))
    desk.put("wide", "MARK\n".encode("utf-16-le"))
    desk.put("logo.png", b"\x89PNG\0")
    desk.put("private", b"\0")
    desk.may_show = lambda path: path.name != "private"
    (desk.folder / "alias").symlink_to("sjis")
    (desk.folder / "broken").symlink_to("gone")
    assert (await desk.text("search", pattern="灯台")).split("\n")[1:] == [
        "[Not searched, being binary: wide.]",
        "[Not UTF-8, so only ASCII can match: sjis. To search one, pipe it through iconv.]",
    ]
    assert "being binary: logo.png" in await desk.text("search", pattern="PNG", path="logo.png")


async def test_beside_hits_only_a_binary_file_that_passes_for_source_is_named(desk):
    desk.put("a.js", "MARK")
    desk.put("Makefile", "all:")
    for name in ("b.js", "gradle.jar", "manual.pdf", ".DS_Store"):
        desk.put(name, b"MARK\0")
    assert await desk.text("search", pattern="MARK") == "a.js:1:MARK\n[Not searched, being binary: b.js.]"


async def test_an_ignore_file_that_is_a_pipe_is_named(desk):
    os.mkfifo(desk.folder / ".gitignore")
    assert ".gitignore is a pipe" in await desk.failure("search", pattern="MARK")


async def test_denied_files_give_nothing_away(desk):
    desk.put("private/key", "MARK secret\n" * 1000)
    desk.put("public", "MARK\n")
    desk.may_show = lambda path: not path.is_relative_to(desk.folder / "private")
    assert await desk.text("search", pattern="MARK") == "public:1:MARK"
    assert await desk.text("search", pattern="secret") == await desk.text("search", pattern="absent")


async def test_nothing_in_the_project_gets_to_run(desk):
    spy = desk.put("bin/rg", f"#!/bin/sh\n: > {desk.folder}/ran\n")
    spy.chmod(0o755)
    desk.env["PATH"] = f"{spy.parent}:bin:{desk.env['PATH']}"
    desk.put("a", "MARK\n")
    for command in ("init -q", "add a", f"config core.fsmonitor {spy}", "config grep.column true"):
        subprocess.run(["git", *command.split()], cwd=desk.folder, check=True)
    assert await desk.text("search", pattern="MARK") == "a:1:MARK"
    assert not (desk.folder / "ran").exists()


async def test_output_is_capped(desk):
    desk.put("long", "LONG" + "x" * 3_000_000 + "\nLONG\n")
    desk.put("many", "MARK\n" * 100_000)
    desk.put("wide", f"WIDE{'語' * 400}\n" * 150)
    assert await desk.text("search", pattern="LONG") == f"long:1:LONG{'x' * 295}…\nlong:2:LONG"
    *hits, note = (await desk.text("search", pattern="MARK")).split("\n")
    assert hits == [f"many:{number}:MARK" for number in range(1, 201)]
    assert "more matches" in note
    assert "more matches" in await desk.text("search", pattern="WIDE")


async def test_hits_are_in_order_across_many_files(desk):
    names = [f"{number % 3}{'/.-'[number // 3 % 3]}{number}" for number in range(1100)]
    for number, name in enumerate(names):
        desk.put(name, "x" if number % 10 else "MARK")
    assert await desk.text("search", pattern="MARK") == "\n".join(f"{n}:1:MARK" for n in sorted(names[::10]))


async def test_mistakes_say_how_to_recover(desk):
    desk.put("src/a", "f(x)")
    assert "backslash" in await desk.failure("search", pattern="f(")
    assert "one line" in await desk.failure("search", pattern="a\nb")
    assert "Did you mean src?" in await desk.failure("search", pattern="f", path="/app/src")
    assert "Only * was searched" in await desk.text("search", pattern="absent", glob="*")
    assert "no file fits" in await desk.text("search", pattern="f", glob="*.py")
    desk.env["PATH"] = ""
    assert "neither is on PATH" in await desk.failure("search", pattern="f")


def test_a_pattern_that_is_not_ascii_matches_under_an_ascii_locale(desk):
    desk.put("a", "灯台\n")
    code = """
import os, pathlib, types
from harness_server.tools.files.grep import Grep
ctx, deadline = types.SimpleNamespace(root=os.getcwd(), env=os.environ), types.SimpleNamespace(expired=False)
print(len(list(Grep("\\u706f.", ctx, deadline).hits(pathlib.Path.cwd(), ["a"], bool))))
"""
    env = {"PATH": desk.env["PATH"], "LC_ALL": "C", "PYTHONUTF8": "0"}
    done = subprocess.run([sys.executable, "-c", code], cwd=desk.folder, env=env, capture_output=True)
    assert (done.stdout, done.stderr) == (b"1\n", b"")
