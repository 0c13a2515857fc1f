import os
import socket
from pathlib import Path

import pytest
from msgspec.structs import replace

from harness_server.permissions import read_only_sandbox
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.permissions.shell.analysis import analyse
from harness_server.processes.sandbox import overlays, seatbelt
from harness_server.processes.sandbox.layout import View
from harness_server.processes.sandbox.read_only import ReadOnlyLayout
from harness_server.tools.tool import ToolError

SEEN = "-----BEGIN CERTIFICATE-----\nseen\n"


def restricted(jail, command="make", mode="read-only", rules=(), approved=False, **more):
    usual, rules = jail.sandbox_config, tuple(Rule(*rule, "your settings") for rule in rules)
    policy = Policy(mode, jail.folder, jail.home, jail.state, usual.spill, rules=rules, **more)
    script = analyse(command, jail.folder, jail.user)
    return read_only_sandbox.restrict(usual, replace(policy, user_home=jail.user), script, approved)


async def run(jail, command, **options):
    usual, jail.sandbox_config = jail.sandbox_config, restricted(jail, command, **options)
    try:
        return (await jail.call("shell", command=command)).text
    finally:
        jail.sandbox_config = usual


@pytest.fixture
async def jail(new_jail, base):
    (base / "data").mkdir()
    jail = new_jail(network=True, writable=(str(base / "data"),))
    jail.shells.hold_sandbox()
    yield jail
    await jail.shells.release_sandbox()


async def test_no_write_lasts_and_the_sessions_tmp_and_caches_show(jail, base):
    jail.put(jail.user / ".cargo/mine", "user's\n")
    await jail.run("echo added > ~/.cargo/added; echo hush > /tmp/.env")
    text = await run(jail, f"touch a {base}/data/a ~/a", mode="ask")
    assert (text.count("Read-only file system"), "escalate: true" in text) == (3, True)
    assert await run(
        jail, "cat /tmp/later 2>/dev/null; touch /tmp/b ~/.cargo/b; cat ~/.cargo/{mine,added}"
    ) == ("user's\nadded\n")
    jail.put(jail.sandbox_config.temp / "later", "new\n")
    assert await run(jail, "cat /tmp/later; ls -A /tmp") == "new\nb\nlater\n"
    await jail.shells.release_sandbox()
    assert not [path for path in base.rglob("*") if path.name in ("a", "b")]


async def test_only_what_would_be_read_unasked_is_readable(jail, base):
    hidden = [".env", "sub/k.pem", "sub/.aws/x", "asked/x", "denied/x", base / "other", jail.user / "notes"]
    hidden += [jail.user / ".cache/browser/x", base / "tool/notes", base / "docs/.env"]
    hidden += ["node_modules/x/.env", "node_modules/x/key.pem", base / "tool/lib/.env"]
    shown = [
        "a",
        "ok.pem",
        "node_modules/x/ca.pem",
        base / "docs/x",
        base / "tool/lib/x",
        jail.user / ".nvm/x",
    ]
    names = " ".join(str(jail.put(name, "hush\n" if name in hidden else SEEN)) for name in hidden + shown)
    jail.put("list", names)
    jail.put(jail.user / ".gitconfig", "[user]\nname = Ann\n[x]\ntoken = hush\n")
    jail.env["PATH"] += f":{base}/tool/bin"
    rules = [("ask", "read(asked)"), ("deny", "read(denied)"), ("allow", "read(ok.pem)")]
    rules.append(("allow", f"read({base}/docs)"))
    text = await run(jail, "cat $(cat list); git config -l", rules=rules)
    assert ("hush" in text, text.count("seen"), "user.name=Ann" in text) == (False, len(shown), True)
    assert f"it hides {base}/other, which is outside" in await run(jail, "cat $(echo ../other)", rules=rules)
    text = await run(jail, "cat .env ../other asked/x $(cat list)", rules=rules, approved=True)
    assert text.count("hush") == 6


async def test_a_denied_file_cannot_be_had_from_git(jail):
    jail.put("private/x", "hush\n")
    jail.outside("git init -q; git add .; git commit -qm one")
    jail.put("a", "a\n")
    jail.outside("git rm -qr private; git add a; git commit -qm two")
    rules = [("deny", "read(private)")]
    for command in ("a=show; /usr/bin/git $a", "git diff-index -p --text HEAD~1"):
        text = await run(jail, command, rules=rules)
        assert ("hush" in text, "hides git's history" in text) == (False, True)
    assert await run(jail, "git ls-files | xargs wc -l", rules=rules) == "1 a\n"


async def test_it_has_only_tools_settings_and_named_variables_and_no_secret(jail):
    jail.env |= {"MINE": "hush", "NAMED": "seen", "RUSTFLAGS": "seen", "MY_TOKEN": "hush-4f9a8c7d"}
    jail.env["PIP_INDEX_URL"] = "https://me:hush-9c8b7a6d@example.test"
    text = await run(jail, ": $NAMED $MY_TOKEN; env | rev; cat /proc/*/environ | tr '\\0' '\\n' | rev")
    assert ("hsuh" in text, "nees=DEMAN" in text, "nees=SGALFTSUR" in text) == (False, True, True)
    assert "only tools' settings" in text


async def test_it_shows_only_what_programs_need_of_etc_and_opt(jail):
    layout = ReadOnlyLayout(restricted(jail), jail.env, private_tmp=True)
    views = [layout.view(Path(name)) for name in ("/etc/passwd", "/etc/shop/db.yml", "/opt/shop/db.yml")]
    assert views[:2] == [View.READ, View.MASK]
    assert views[2] is View.MASK or not os.path.exists("/opt")


async def test_nothing_stays_running_to_read_a_secret_that_appears_later(jail):
    assert "was stopped" in await run(jail, "sleep 987 &")
    assert not jail.shells.jobs
    jail.put("later/.env", "hush\n")
    assert "hush" not in await run(jail, "cat $(echo later/.env /proc/*/root/$PWD/later/.env)")
    jail.sandbox_config = restricted(jail)
    with pytest.raises(ToolError, match="keeps no jobs"):
        await jail.call("shell", command="sleep 987", background=True)


async def test_it_reaches_no_server_socket_or_job(jail):
    await jail.call("shell", command="sleep 987 & echo $! > pid")
    os.mkfifo(jail.folder / "pipe")
    with socket.create_server(("127.0.0.1", 0)) as server:
        text = await run(jail, f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}")
    assert "it has no network" in text
    text = await run(jail, "test -p pipe || echo covered; pgrep -x sleep || echo unseen")
    assert text.startswith("covered\nunseen\n[It ran in the read-only sandbox: it cannot see or stop")


async def test_a_reviewer_writes_to_an_overlay_that_is_thrown_away(jail):
    jail.put("src/a", "old\n")
    jail.put("src/.env", "hush\n")
    await run(jail, "mkdir src/out && echo built > src/out/b && echo changed > src/a", is_reviewer=True)
    assert await run(jail, "cat src/a src/out/b src/.env", is_reviewer=True) == "changed\nbuilt\n"
    assert jail.outside("ls -A . src; cat src/a").split() == [".:", "src", "src:", ".env", "a", "old"]


async def test_without_overlays_the_project_stays_read_only(jail, monkeypatch):
    def refuse(*_):
        raise OSError

    monkeypatch.setattr(overlays, "mount_once", refuse)
    text = await run(jail, 'mkdir "$CARGO_TARGET_DIR" $XDG_CACHE_HOME/x && touch a', is_reviewer=True)
    assert "cannot touch 'a': Read-only" in text
    assert not os.listdir(jail.sandbox_config.temp)


async def test_the_seatbelt_profile_allows_no_write_and_no_network(jail):
    secret = jail.put(".env", "hush")
    config = restricted(jail)
    config.temp.mkdir(parents=True)
    _, profile, *defined, _ = seatbelt.arguments(ReadOnlyLayout(config, jail.env, private_tmp=False))
    names = {path: name for name, path in (each[2:].split("=", 1) for each in defined)}
    assert ("allow file-read* file-write*" in profile, "(remote ip" in profile) == (False, False)
    for path in (secret, jail.user):
        assert f'(deny file-read* file-write* (subpath (param "{names[str(path)]}")))' in profile
