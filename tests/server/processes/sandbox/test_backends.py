import shutil

import pytest

from harness_server.processes.sandbox import probe, seatbelt
from harness_server.processes.sandbox.config import SandboxError
from harness_server.processes.sandbox.layout import Layout


def plant(folder, script):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "bwrap").write_text(f"#!/bin/sh\n{script}")
    (folder / "bwrap").chmod(0o755)


def test_a_failure_is_explained_and_probed_again(base, monkeypatch):
    real = shutil.which("bwrap")
    monkeypatch.setenv("PATH", str(base / "bin"))
    plant(base / "bin", "echo 'bwrap: No permissions' >&2; exit 1")
    patient, eager = probe.Probe(retry_seconds=3600), probe.Probe(retry_seconds=0)
    for each in (patient, eager):
        with pytest.raises(SandboxError, match=r"No permissions.*user namespaces"):
            each.program()
    # This bubblewrap works, but not inside another.
    plant(base / "bin", f'[ "$1" = --unshare-all ] && exec {real} "$@"; echo "bwrap: Not nested"')
    with pytest.raises(SandboxError, match="Not nested"):
        eager.program()
    plant(base / "bin", f'exec {real} "$@"')
    assert eager.program() == str(base / "bin/bwrap")
    with pytest.raises(SandboxError):
        patient.program()


def test_a_sandbox_program_inside_a_project_is_never_used(base, monkeypatch):
    real = shutil.which("bwrap")
    (base / "project/.git").mkdir(parents=True)
    plant(base / "project/bin", "exit 0")
    plant(base / "relative", "exit 0")
    monkeypatch.chdir(base)
    monkeypatch.setenv("PATH", f"relative:{base}/project/bin")
    assert (base / probe.Probe().program()).samefile(real)


@pytest.mark.parametrize("network", [False, True])
async def test_the_seatbelt_profile(new_jail, network):
    jail = new_jail('odd") (allow default', network=network)
    jail.outside("git init -q; mkdir ~/.ssh")
    _, profile, *defined, _ = seatbelt.arguments(Layout(jail.sandbox_config, jail.env, private_tmp=False))
    names = {path: name for name, path in (each[2:].split("=", 1) for each in defined)}

    def place(rule, path):
        return profile.index(f'({rule} (subpath (param "{names[str(path)]}")))')

    assert profile.startswith("(version 1)\n(deny default)")
    assert "allow default" not in profile
    assert profile.count("(") == profile.count(")")
    assert ('(remote ip "*:*")' in profile) == network
    for name in (".git/config", ".git/hooks", ".git/commondir", ".harness"):
        assert place("allow file-read* file-write*", jail.folder) < place(
            "deny file-write*", jail.folder / name
        )
    assert f'(deny file-write-unlink (literal (param "{names[str(jail.folder / ".git")]}")))' in profile
    hide = "deny file-read* file-write*"
    assert place("allow file-read*", "/") < place(hide, jail.user / ".ssh")
    assert place(hide, jail.state) < place("allow file-read*", jail.sandbox_config.spill)
