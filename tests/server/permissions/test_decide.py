from pathlib import Path

import pytest
from msgspec.structs import replace

from harness_server.permissions.access import Command, Edit, Read
from harness_server.permissions.decide import decide
from harness_server.permissions.policy import Policy
from harness_server.permissions.shell.analysis import analyse

MODES = ("read-only", "ask", "sandbox-edit", "full-access")


def policy(mode, root="/p"):
    return Policy(mode, Path(root), Path("/u/conf"), Path("/u/conf/state"), Path("/u/conf/state/spill/me"))


@pytest.mark.parametrize(
    ("kind", "path", "expected"),
    [
        (Read, "/p/src/a.py", "allow allow allow allow"),
        (Read, "/p/.git/config", "allow allow allow allow"),
        (Read, "/p/.env.example", "allow allow allow allow"),
        (Read, "/p/.env", "ask ask ask allow"),
        (Read, "/p/deploy/Server.PEM", "ask ask ask allow"),
        (Read, "/p-other/a.py", "ask ask ask allow"),
        (Read, "/u/conf/state/token", "deny deny deny deny"),
        (Read, "/u/conf/state/spill/me/c.log", "allow allow allow allow"),
        (Read, "/u/conf/state/spill/other/c.log", "deny deny deny deny"),
        (Edit, "/u/conf/state/spill/me/c.log", "deny deny deny deny"),
        (Edit, "/p/src/a.py", "deny ask allow allow"),
        (Edit, "/p/.gitignore", "deny ask allow allow"),
        (Edit, "/p/sub/.GIT/hooks/pre-commit", "deny ask ask allow"),
        (Edit, "/p/.harness/config.toml", "deny ask ask allow"),
        (Edit, "/p/.env.local", "deny ask ask allow"),
        (Edit, "/etc/hosts", "deny ask ask allow"),
    ],
)
def test_files(kind, path, expected):
    assert [decide(kind(Path(path)), policy(mode)).action for mode in MODES] == expected.split()


def test_the_settings_are_guarded_when_the_project_holds_them_but_a_scratch_folder_is_not():
    assert decide(Edit(Path("/u/conf/config.toml")), policy("sandbox-edit", "/u")).action == "ask"
    assert (
        decide(Edit(Path("/u/conf/scratch/s/a")), policy("sandbox-edit", "/u/conf/scratch/s")).action
        == "allow"
    )


@pytest.mark.parametrize("text", ["pkill -f vite", "killall node"])
def test_stopping_processes_by_name_asks_only_where_it_could_reach_the_users(text):
    def verdict(policy, sandbox=True):
        script = analyse(text, policy.root, Path("/u"))
        return decide(Command(text, policy.root, sandbox), policy, "shell", script)

    assert verdict(policy("sandbox-edit")).action == "allow"
    assert verdict(policy("sandbox-edit"), sandbox=False).action == "ask"
    unconfined = verdict(replace(policy("sandbox-edit"), no_sandbox="it is off"))
    assert (unconfined.action, unconfined.grants) == ("ask", (f"shell({text})",))
