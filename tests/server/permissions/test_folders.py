import pytest
from msgspec.structs import replace

from harness_server.permissions.access import Command, Edit, Edits, Read
from harness_server.permissions.decide import decide, may_show
from harness_server.permissions.folders import folder_grants, why_unsafe
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.permissions.shell.analysis import analyse


@pytest.fixture
def policy(tmp_path):
    me = tmp_path / "me"
    (me / "lib").mkdir(parents=True)
    home = me / ".harness"
    return Policy("ask", me / "app", home, home / "state", home / "state/spill", user_home=me)


def test_only_a_folder_that_holds_nothing_of_the_machines_or_the_users_can_be_opened(policy):
    reasons = {
        "/": "holds your home", ".": "is your home", ".harness": "own", ".harness/skills": "own",
        "/etc/nginx": "system", "/usr": "system", ".ssh": "credentials", ".config": "credentials",
        ".config/gh/x": "credentials", "lib/.git/hooks": "run code", "lib": "None", ".config/nvim": "None",
    }  # fmt: skip
    for name, words in reasons.items():
        assert words in str(why_unsafe(policy.user_home / name, policy.home, policy.user_home)), name


def test_a_folder_is_offered_only_if_its_rule_would_let_the_call_run(policy):
    root, lib = policy.root, policy.user_home / "lib"
    policy = replace(policy, rules=(Rule("ask", "edit(docs/a)", "settings"),))
    offers = {
        Read(lib / "a"): [f"read({lib}/**)"],
        Read(lib): [f"read({lib}/**)"],
        Edit(lib / "a"): [f"read({lib}/**)", f"edit({lib}/**)"],
        Edit(root / "[id]/a"): [r"edit(\[id]/**)"],
        Edits((root / "src/x/a", root / "src/b")): ["edit(src/**)"],
        Command("cat ../lib/a", root): [f"read({lib}/**)"],
        Command("touch ../lib/a", root): [],
        Edit(root / "a"): [],
        Edit(root / "docs/a"): [],
        Edit(root / ".git/hooks/a"): [],
        Read(root / ".ssh/a"): [],
        Read(lib / ".env"): [],
        Read(policy.user_home / "a"): [],
    }
    for access, rules in offers.items():
        script = analyse(access.text, root, policy.user_home) if isinstance(access, Command) else None
        assert list(folder_grants(access, script, policy, "tool")) == rules, access


def test_an_added_folder_counts_as_the_project_and_keeps_its_guards(policy):
    lib = policy.user_home / "lib"
    policy = replace(policy, mode="sandbox-edit", added=(lib,), hidden=(lib / "private",))
    actions = {
        Read(lib / "a"): "allow", Edit(lib / "a"): "allow", Read(lib / ".env"): "ask",
        Edit(lib / ".git/config"): "ask", Read(lib / "private/a"): "deny", Read(lib.with_name("lib2")): "ask",
    }  # fmt: skip
    assert {access: decide(access, policy).action for access in actions} == actions
    assert [may_show(lib / name, policy) for name in ("a", ".env", "private/a")] == [True, False, False]
    assert decide(Edit(lib / "a"), replace(policy, mode="ask")).action == "ask"
