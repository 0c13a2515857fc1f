"""Commands find the user's caches and settings, but can neither change them nor read their credentials."""

import socket

import pytest

from harness_server.processes.sandbox import caches, missing_parts, overlays, tool_configs


@pytest.fixture
def no_overlays(monkeypatch):
    monkeypatch.setattr(overlays, "_OPTIONS", "an-option-that-the-kernel-refuses")


async def test_writes_to_a_cache_last_for_the_project_and_reach_nobody_else(jail, new_jail):
    jail.outside("mkdir -p ~/.cache/pip ~/go/pkg; echo old | tee ~/.cache/pip/{a,b} ~/go/pkg/c")
    await jail.run("cd $PIP_CACHE_DIR; echo new >>a; rm b; echo new >~/go/pkg/c")
    show = "cat ~/.cache/pip/* ~/go/pkg/c"
    assert await new_jail().run(show) == "old\nnew\nnew\n"
    assert await new_jail("other").run(show) == jail.outside(show) == "old\nold\nold\n"
    jail.outside("rmdir $PWD")
    caches.prune_caches(jail.home, ())
    assert len(list(jail.home.glob("cache/*.layers"))) == 1


async def test_sessions_that_run_at_once_share_one_mount(jail, new_jail):
    jail.outside("mkdir ~/.cache")
    other = new_jail(hidden=("~/.gitconfig",))
    for each in (jail, other):
        await each.run("cat ~/.cache/a 2>&1; setsid -f sleep 400")
    await jail.run("echo one >~/.cache/a")
    assert await other.run("stat -c %d ~/.cache") == await jail.run("stat -c %d ~/.cache")
    await jail.shells.stop_jobs()
    assert await other.run("echo two >>~/.cache/a; cat ~/.cache/a") == "one\ntwo\n"
    assert await jail.run("cat ~/.cache/a") == "one\ntwo\n"


async def test_what_the_user_installs_while_a_job_runs_shows_in_the_next_turn(jail):
    jail.outside("mkdir ~/.cache; echo old >~/.cache/a")
    await jail.run("cat ~/.cache/{a,browser}; setsid -f sleep 400")
    jail.outside("cd ~/.cache; echo new | tee b browser; mv b a")
    jail.shells.hold_sandbox()
    assert await jail.run("cat ~/.cache/{a,browser}; touch ~/.cache/c") == "new\nnew\n"
    await jail.shells.release_sandbox()


async def test_what_is_hidden_in_a_cache_stays_hidden(new_jail):
    jail = new_jail(hidden=("~/.cache/mine",))
    jail.env["CARGO_HOME"] = str(jail.user / "rust")
    names = ".cache/huggingface/token", ".cache/mine/a", "rust/credentials.toml"
    jail.outside("mkdir ~/.cache ~/rust")
    await jail.run("touch ~/rust/a; setsid -f sleep 400")
    for name in names:
        jail.put(jail.user / name, "hush")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(jail.user / ".cache/socket"))
        server.listen()
        connect = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"
        await jail.denies(*(f"cat ~/{name}" for name in names), f"{connect} ~/.cache/socket")
    opened = new_jail(readable=("~/.cache/huggingface/token",))
    assert await opened.run("touch ~/.cache/a; cat ~/.cache/huggingface/token") == "hush"


async def test_settings_are_shown_without_their_credentials(jail, new_jail):
    jail.put(jail.user / ".yarnrc.yml", "nodeLinker: pnp\nnpmAuthToken: hush\n")
    jail.put(jail.user / ".m2/settings.xml", "<mirror/><server><password>hush</password></server>\n")
    jail.outside("git config --global github.token hush")
    shown = await jail.run("cat ~/.yarnrc.yml ~/.m2/settings.xml; git config --global -l")
    assert shown == "nodeLinker: pnp\n<mirror/>\nuser.name=A\nuser.email=a@example.com\n"
    assert "npmAuthToken" in await new_jail(readable=("~/.yarnrc.yml",)).run("cat ~/.yarnrc.yml")
    assert "nodeLinker" not in await new_jail(hidden=("~/.yarnrc.yml",)).run("cat ~/.yarnrc.yml; echo")


async def test_npms_settings_apply_without_its_login_and_a_moved_pnpm_store_has_a_layer(jail, new_jail):
    kept = "registry=https://mirror.test/\nstore-dir = ~/store\r\n"
    jail.put(jail.user / ".npmrc", f"\ufeff//mirror.test/:_authToken=hush\n{kept}key=hush\n")
    jail.put(jail.user / "store/a", "old\n")
    shown = await jail.run("echo new >>~/store/a; cat ~/.npmrc ~/store/a | tr -d '\\r'")
    assert shown == kept.replace("\r", "") + "old\nnew\n"
    assert jail.outside("cat ~/store/a") == "old\n"
    assert await new_jail(hidden=("~/.npmrc",)).run("cat ~/.npmrc; echo end") == "end\n"


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("//a/:_authToken=${TOKEN}\n_auth = abc\n//a/:_password=abc", "//a/:_authToken=${TOKEN}\n"),
        ('npmAuthToken: abc\n"//a/:_authToken" "abc"\nnodeLinker: pnp\n', "nodeLinker: pnp\n"),
        ("repoPassword=a\\\n  bc\norg.gradle.caching=true\n", "org.gradle.caching=true\n"),
        ("index-url = https://me:abc@a.example/simple\n", "index-url = https://a.example/simple\n"),
        ('[url "https://abc@a.example/"]\n\textraHeader = Bearer abc\n', '[url "https://a.example/"]\n'),
        (
            "[user]\nemail = me@a.example\nsigningkey = 12AB\n",
            "[user]\nemail = me@a.example\nsigningkey = 12AB\n",
        ),
        (
            "<a><gpg.passphrase>abc</gpg.passphrase><password>${env.A}</password>",
            "<a><password>${env.A}</password>",
        ),
    ],
)
def test_credentials_are_taken_out_of_each_format(text, kept):
    assert tool_configs.without_credentials(text.encode(), xml=text[0] == "<").decode() == kept


async def test_without_overlays_installs_are_read_only_and_other_caches_move(jail, no_overlays):
    jail.put(jail.user / ".cache/ms-playwright/browser", "found\n")
    jail.put(jail.user / ".cargo/config.toml", "settings\n")
    jail.put(jail.user / ".cargo/credentials.toml", "hush")
    show = "cat $PLAYWRIGHT_BROWSERS_PATH/browser $CARGO_HOME/*; touch $CARGO_HOME/a $XDG_CACHE_HOME/a"
    assert await jail.run(show) == "found\nsettings\n"
    await jail.denies("touch ~/.cache/ms-playwright/a", "touch ~/.cargo/a")
    [warning] = missing_parts(jail.home, jail.user, jail.env)
    assert f"{jail.user}/.cache, " in warning


async def test_doctor_finds_nothing_missing_where_overlays_work(jail):
    jail.outside("mkdir ~/.cache")
    assert missing_parts(jail.home, jail.user, jail.env) == []
    assert not list(jail.home.glob("cache/*"))


async def test_a_cache_that_the_settings_open_is_written_itself(new_jail):
    jail = new_jail(writable=("~/.cargo/registry",))
    jail.outside("mkdir -p ~/.cargo/registry")
    await jail.run("touch ${CARGO_HOME:-~/.cargo}/registry/a")
    assert (jail.user / ".cargo/registry/a").exists()
