import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from harness_server.common import ripgrep
from harness_server.tools.files import grep, text_files
from support.repos import git


@pytest.fixture(autouse=True)
def no_programs(caller):
    """Search needs nothing on the PATH."""
    caller.env["PATH"] = ""


async def test_only_a_newline_ends_a_line(caller):
    caller.put("a", "a\n\f\nb\u2028c\rd\nMARK\n")
    assert await caller.text("search", pattern="MARK") == "a:4:MARK"


@pytest.mark.parametrize("name", ["-n", "-", "--", ":(top)a", "a:1:b", "*", "é ü", "new\nline"])
async def test_no_pattern_or_name_is_taken_for_an_option(caller, name):
    caller.put(name, "use --dry-run\n")
    caller.put("other", "nothing")
    hit = name.replace("\n", "\\n") + ":1:use --dry-run"
    assert await caller.text("search", pattern="--dry-run") == hit
    assert await caller.text("search", pattern="--dry-run", path=name) == hit


@pytest.mark.parametrize("pattern", [r"^caf\w \d+$", "(?i)CAFÉ", r"\bcaf. (1|42)", "é [0-9]{2}", r"é\s4"])
async def test_patterns_mean_the_same_in_any_encoding(caller, pattern):
    encodings = ["utf-16", "utf-8", "utf-8-sig"]
    for encoding in encodings:
        caller.put(encoding, "café 42\r\ntea\r\n".encode(encoding))
    assert await caller.text("search", pattern=pattern) == "\n".join(
        f"{name}:1:café 42" for name in encodings
    )


async def test_what_is_searched(caller, tmp_path):
    for name in (".hidden", ".git/config", "build/a", "src/a.log", "src/b", "nested/.git/x", "nested/c"):
        caller.put(name, "MARK\n")
    caller.put(".gitignore", "build/\n")
    caller.put("src/.gitignore", "*.log\n")
    caller.put(".gitattributes", "* binary\n")
    caller.put("binary", b"MARK\n\0")
    caller.put("latin", b"\xe9 MARK\n")
    (tmp_path / "outside").write_text("MARK\n")
    (caller.folder / "link").symlink_to(tmp_path / "outside")
    os.mkfifo(caller.folder / "pipe")
    found = await caller.text("search", pattern="MARK")
    assert found == (
        ".hidden:1:MARK\nlatin:1:\ufffd MARK\nnested/c:1:MARK\nsrc/b:1:MARK\n"
        "[Not searched, being links: link. Give one as path to search it.]"
    )
    assert await caller.text("search", pattern="MARK", glob="**/*") == found
    assert await caller.text("search", pattern="MARK", path="build") == "build/a:1:MARK"
    assert await caller.text("search", pattern="MARK", path="src/a.log") == "src/a.log:1:MARK"
    assert await caller.text("search", pattern="MARK", path="../outside") == f"{tmp_path}/outside:1:MARK"
    assert "not a regular file" in await caller.failure("search", pattern="MARK", path="pipe")


@pytest.mark.parametrize("in_repository", [True, False])
async def test_the_walk_misses_no_file_that_is_listed(caller, in_repository):
    names = [
        "a.bin",
        "x.bin/inside",
        ".bin",
        "build/in",
        "sub/build",
        "sub/kept.log",
        "sub/deep/late",
        "out/a",
    ]
    for name in names:
        caller.put(name, "MARK\n" + "\n" * 70_000 + "\0" * name.endswith("late"))
    for name in ("b.bin", "other/build"):
        caller.put(name, b"\0")
    caller.put(".gitignore", "*.log\n/deep\nout/\n")
    caller.put(".ignore", "!out/\n")
    if in_repository:
        git(caller.folder, "init")
        git(caller.folder, "add", "--force", "sub/kept.log")
    else:
        names.remove("sub/kept.log")
    for rules in (None, "*\n"):
        if rules:
            caller.put("sub/.rgignore", rules)
        for path in (".", "sub"):
            found = await caller.text("search", pattern="MARK", path=path, output="files")
            expected = sorted(name for name in names if name.startswith(path.strip(".")))
            assert [line for line in found.splitlines() if line[0] != "["] == expected


@pytest.mark.parametrize("cause", ["sub/.jj", ".jj", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"])
async def test_ripgrep_applies_no_rule_that_the_listing_does_not(caller, monkeypatch, cause):
    caller.put("sub/a.txt", "MARK\n")
    caller.put(".gitignore" if "/" in cause else "../.gitignore", "*.txt\n")
    if cause.startswith("GIT"):
        git(caller.folder, "init")
        caller.put("config", f"[core]\nexcludesFile = {caller.folder.parent}/.gitignore\n")
        monkeypatch.setenv(cause, str(caller.folder / "config"))
    else:
        (caller.folder / cause).mkdir()
    assert await caller.text("list_files", glob="*.txt") == "sub/a.txt"
    assert await caller.text("search", pattern="MARK") == "sub/a.txt:1:MARK"


async def test_a_byte_that_is_not_utf_8_hides_no_match(caller):
    caller.put("early", b"name = caf\xe9;\n")
    caller.put("late", b"\n" * 20_000 + b"name = caf\xe9;\n")
    found = await caller.text("search", pattern="name = .*;")
    assert found == "early:1:name = caf\ufffd;\nlate:20001:name = caf\ufffd;"


async def test_files_in_which_a_match_could_be_missed_are_named(caller):
    caller.put("sjis", "灯台\n".encode("shift_jis"))
    caller.put("wide", "MARK\n".encode("utf-16-le"))
    caller.put("logo.png", b"\x89PNG\0")
    caller.put("private", b"\0")
    caller.may_show = lambda path: path.name != "private"
    (caller.folder / "alias").symlink_to("sjis")
    (caller.folder / "broken").symlink_to("gone")
    assert (await caller.text("search", pattern="灯台")).split("\n")[1:] == [
        "[Not searched, being binary: wide.]",
        "[Not UTF-8, so only ASCII can match: sjis. To search one, pipe it through iconv.]",
    ]
    assert "being binary: logo.png" in await caller.text("search", pattern="PNG", path="logo.png")


async def test_beside_hits_only_a_binary_file_that_passes_for_source_is_named(caller):
    caller.put("a.js", "MARK")
    caller.put("Makefile", "all:")
    for name in ("b.js", "gradle.jar", "manual.pdf", ".DS_Store"):
        caller.put(name, b"MARK\0")
    assert await caller.text("search", pattern="MARK") == "a.js:1:MARK\n[Not searched, being binary: b.js.]"


async def test_an_ignore_file_that_is_a_pipe_is_named(caller):
    os.mkfifo(caller.folder / ".gitignore")
    assert ".gitignore is a pipe" in await caller.failure("search", pattern="MARK")


async def test_denied_files_give_nothing_away(caller):
    caller.put("private/key", "MARK secret\n" * 1000)
    caller.put("public", "MARK\n")
    caller.may_show = lambda path: not path.is_relative_to(caller.folder / "private")
    assert await caller.text("search", pattern="MARK") == "public:1:MARK"
    assert await caller.text("search", pattern="secret") == await caller.text("search", pattern="absent")


async def test_nothing_in_the_project_gets_to_run(caller):
    spy = caller.put("bin/rg", f"#!/bin/sh\n: > {caller.folder}/ran\n")
    spy.chmod(0o755)
    caller.env["PATH"] = f"{spy.parent}:bin:{caller.env['PATH']}"
    caller.put("a", "MARK\n")
    for command in ("init -q", "add a", f"config core.fsmonitor {spy}", "config grep.column true"):
        subprocess.run(["git", *command.split()], cwd=caller.folder, check=True)
    assert await caller.text("search", pattern="MARK") == "a:1:MARK"
    assert not (caller.folder / "ran").exists()


async def test_a_changed_ripgrep_inside_the_project_does_not_run(caller, monkeypatch, tmp_path):
    spy = caller.put(".venv/bin/rg", f"#!/bin/sh\n: > {caller.folder}/ran\n")
    spy.chmod(0o755)
    monkeypatch.setattr(ripgrep, "_INSTALLED", replace(ripgrep._INSTALLED, path=str(spy)))
    assert ripgrep.find(str(spy.parent), [caller.folder], tmp_path) is None
    assert "Use grep in the shell" in await caller.failure("search", pattern="x")
    assert not (caller.folder / "ran").exists()


def test_a_ripgrep_inside_the_project_runs_as_a_copy(caller, monkeypatch, tmp_path):
    own = Path(shutil.copy(ripgrep._INSTALLED.path, caller.folder))
    monkeypatch.setattr(ripgrep, "_INSTALLED", replace(ripgrep._INSTALLED, path=str(own)))
    (tmp_path / "rg-older").touch()
    copy = ripgrep.find("", [caller.folder], tmp_path)
    own.write_text("changed")
    assert [ripgrep.find("", [caller.folder], tmp_path)] == [copy] == list(map(str, tmp_path.glob("rg-*")))
    assert subprocess.check_output([copy, "--version"]).startswith(b"ripgrep")


async def test_no_pattern_backtracks(caller):
    caller.put("a", "a" * 10_000 + "!\nfoo\nfoo(")
    assert "No matches" in await caller.text("search", pattern="^(a+)+$")
    for pattern in (r"foo(?!\()", "(?<=a)!", r"(a+)+\1$"):
        assert "foo($|[^(]) for" in await caller.failure("search", pattern=pattern)
    assert await caller.text("search", pattern="foo($|[^(])") == "a:2:foo"


async def test_a_large_tree_has_the_same_hits_and_notes(caller, monkeypatch):
    monkeypatch.setattr(text_files, "_ALL_CHECKED", 0)
    monkeypatch.setattr(text_files, "_SAMPLE", 1)
    monkeypatch.setattr(grep, "_MAX_BATCH_BYTES", 30)
    for name, data in {"a.js": b"", "b.js": b"MARK\0", "c.js": b"MARK", "d.jar": b"\0"}.items():
        caller.put(name, data)
    assert await caller.text("search", pattern="MARK") == "c.js:1:MARK\n[Not searched, being binary: b.js.]"
    assert "being binary: d.jar" in await caller.text("search", pattern="absent")
    caller.put("d.jar", "now text")
    assert await caller.text("search", pattern="now") == "d.jar:1:now text"


async def test_output_is_capped(caller):
    caller.put("long", "LONG" + "x" * 3_000_000 + "\nLONG\n")
    caller.put("many", "MARK\n" * 100_000)
    caller.put("wide", f"WIDE{'語' * 400}\n" * 150)
    assert await caller.text("search", pattern="LONG") == f"long:1:LONG{'x' * 295}…\nlong:2:LONG"
    *hits, note = (await caller.text("search", pattern="MARK")).split("\n")
    assert hits == [f"many:{number}:MARK" for number in range(1, 201)]
    assert "more matches" in note
    assert "more matches" in await caller.text("search", pattern="WIDE")


async def test_hits_are_in_order_across_many_files(caller):
    names = [f"{number % 3}{'/.-'[number // 3 % 3]}{number}" for number in range(1100)]
    for number, name in enumerate(names):
        caller.put(name, "x" if number % 10 else "MARK")
    assert await caller.text("search", pattern="MARK") == "\n".join(
        f"{n}:1:MARK" for n in sorted(names[::10])
    )


async def test_mistakes_say_how_to_recover(caller):
    caller.put("src/a", "f(x)")
    assert "backslash" in await caller.failure("search", pattern="f(")
    assert "one line" in await caller.failure("search", pattern="a\nb")
    assert "Did you mean src?" in await caller.failure("search", pattern="f", path="/app/src")
    assert "Only * was searched" in await caller.text("search", pattern="absent", glob="*")
    assert "no file fits" in await caller.text("search", pattern="f", glob="*.py")


def test_a_pattern_that_is_not_ascii_matches_under_an_ascii_locale(caller):
    caller.put("a", "灯台\n")
    code = """
import os, pathlib, types
from harness_server.tools.files.grep import Grep
from harness_server.workspace.file_index import Listing
ctx = types.SimpleNamespace(root=os.getcwd(), env=os.environ, policy=None)
deadline = types.SimpleNamespace(expired=False)
print(len(list(Grep("\\u706f.", ctx, deadline).hits(pathlib.Path.cwd(), Listing(["a"]), bool))))
"""
    env = {"PATH": caller.env["PATH"], "LC_ALL": "C", "PYTHONUTF8": "0"}
    done = subprocess.run([sys.executable, "-c", code], cwd=caller.folder, env=env, capture_output=True)
    assert (done.stdout, done.stderr) == (b"1\n", b"")


async def test_options(caller):
    caller.put("a", "one\nf(É)\nthree\nf(é)\nfive\nsix\nseven\nf(é)\n")
    caller.put("b", "f(é)\nend\n".encode("utf-16"))
    caller.put("private", "f(é)\n")
    caller.may_show = lambda path: path.name != "private"

    async def found(**given):
        return (await caller.text("search", pattern="f(é)", literal=True, **given)).split("\n")

    assert await found(ignore_case=True, context=1) == [
        *("a-1-one", "a:2:f(É)", "a-3-three", "a:4:f(é)", "a-5-five", "--", "a-7-seven", "a:8:f(é)"),
        *("--", "b:1:f(é)", "b-2-end"),
    ]
    assert await found(output="count") == ["a:2", "b:1", "[3 lines in 2 files.]"]
    assert await found(output="files") == ["a", "b"]
    first, note = await found(limit=1)
    assert (first, "more matches" in note) == ("a:4:f(é)", True)


async def test_context_lines_are_redacted(caller):
    body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
    caller.put("a", f"-----BEGIN PRIVATE KEY-----\n{body}\n{body}\n-----END PRIVATE KEY-----\nMARK\n")
    found = await caller.text("search", pattern="MARK", context=2)
    assert (body in found, found.count("\n")) == (False, 2)


async def test_a_glob_that_fits_only_ignored_files_says_so(caller):
    caller.put(".gitignore", "build/\n*.log\n")
    for name in ("build/deep/a.js", "b.log", "private.log", "private.txt"):
        caller.put(name, "MARK\n")
    caller.may_show = lambda path: path.stem != "private"
    for glob, name in (("*.js", "build/deep/a.js"), ("build", "build/deep/a.js"), ("./*.log", "b.log")):
        note = f"fits only ignored files, such as {name}. "
        assert note in await caller.text("search", pattern="MARK", glob=glob)
        assert note in await caller.text("list_files", glob=glob)
    assert "no file fits" in await caller.text("search", pattern="MARK", glob="private.*")
