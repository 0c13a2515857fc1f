"""Fuzzes permission rules and the decision on commands. No command is run."""

import shlex

from hypothesis import given
from hypothesis import strategies as st

from fuzz.inputs import rounds, soup
from harness_server.permissions.access import Command, Edit, Fetch, Outside, Read
from harness_server.permissions.decide import decide
from harness_server.permissions.links import with_real_paths
from harness_server.permissions.rules import Rule
from harness_server.permissions.shell.analysis import analyse
from harness_server.settings.rule_syntax import canonical

modes = st.sampled_from(["read-only", "ask", "sandbox-edit", "full-access"])
others = st.sampled_from(["ls", "make", "cd src", "echo 'a; b'", "cat README.md", "x=1", "ls > a.txt"])
# `A` is the command so far, `Q` the same in quotes, and `B` another.
JOINS = [
    "A; B", "B; A", "A && B", "B && A", "B || A", "A | B", "B | A", "B |& A", "A & B", "B\nA", "B # x\nA",
    "( A )", "{ A; }", "echo $( A )", 'echo "x $( A )"', "cat <( A )", "y=$( A )", "echo ${y:-$( A )}",
    "if B; then A; fi", "while A; do B; done", "for i in 1; do A; done", "case a in a) A;; esac",
    "f() { A; }", "cat <<END\n$( A )\nEND\nB", "sh -c Q", "eval Q", "env y=1 nice bash -ec Q",
    "sudo timeout 5 sh -c Q", "B | xargs sh -c Q", "find . -exec sh -c Q ';'", "bash <<< Q", "trap Q EXIT",
]  # fmt: skip
joins = st.lists(st.tuples(st.sampled_from(JOINS), others), max_size=4)
PIECES = [
    *" \n\\'\"`$(){}[]<>|&;#*?~=,-!/\0\r\ud800é", "$(", "${", "$((", "<<E\n", "\nE\n", "cd ", "cat ", "git ",
    "sh -c ", "env ", "xargs ", "find -exec ", "for a in ", "; do ", "; done", "case ", "rm ",
    ".env", "..", "a",
]  # fmt: skip
noise = soup(PIECES, 12)
# `st.text` would first spend two seconds on a table of Unicode.
any_text = st.lists((st.integers(0, 0xFF) | st.integers(0xE000, 0x10FFFF)).map(chr), max_size=30).map("".join)


def joined(command, steps):
    for form, other in steps:
        command = form.translate({ord("A"): command, ord("B"): other, ord("Q"): shlex.quote(command)})
    return command


@rounds(200)
@given(st.sampled_from(["git push", "cat ~/p/private/plan.txt", "echo x > ~/p/docs/a.md"]), joins, modes)
def test_joining_never_makes_a_denied_command_allowed(project, command, steps, mode):
    deny = ["shell(git push *)", "read(private/**)", "edit(docs/**)"]
    verdict = project.judge(joined(command, steps), mode, deny=deny, allow=["shell", "read(**)", "edit(**)"])
    assert verdict.action == "deny" or (verdict.action == "ask" and "cannot be analysed" in verdict.reason)


@rounds(200)
@given(joins)
def test_joining_never_hides_a_command_from_the_mode(project, steps):
    assert project.judge(joined("touch a", steps), "read-only", no_sandbox="none").action == "deny"
    assert project.judge(joined("touch a", steps), "read-only").read_only
    assert project.judge(joined("rm -r a", steps), "sandbox-edit").action == "ask"


@rounds(200)
@given(st.sampled_from(["pytest", "rm -r", "cat ~/notes.txt", "python", "ls >"]), noise, joins, modes)
def test_a_commands_grants_allow_it(project, program, argument, steps, mode):
    command = joined(f"{program} {shlex.quote(argument)}", steps)
    if grants := project.judge(command, mode).grants:
        assert project.judge(command, mode, allow=grants).action == "allow"


@rounds(200)
@given(
    st.sampled_from([Read, Edit]),
    st.sampled_from(["p", "p/.git", "p/.ssh", "other", ".harness"]),
    soup("a*?[]\\~() \n!é", 5).filter(bool),
    st.sampled_from(["", ".pem"]),
)
def test_a_files_grants_allow_it(project, kind, folder, name, suffix):
    access = kind(project.home / folder / (name + suffix))
    grants = decide(access, project.policy()).grants
    assert decide(access, project.policy(allow=grants)).action == "allow"


@rounds(200)
@given(noise | any_text, modes)
def test_any_text_gets_a_verdict_that_can_be_stored(project, text, mode):
    assert analyse(text, project.root, project.home).paths[0] == project.root
    verdict = project.judge(text, mode, deny=["shell(git push *)", "read(private/**)"])
    assert " ".join([verdict.reason, *verdict.grants]).encode()


RULE_PIECES = [
    *"*?[]!^-\\/.~ '\"(){},:@%\n\0éß", "**", "..", "[z-a]", "src", "a.py", "git", "push", "-f", "--", "|",
    "a.test", "::1", "/8", "/33", "10.0.0.0", "0x", "https://", ":443", "xn--", "%00", "a" * 300,
]  # fmt: skip


@rounds(60)
@given(
    st.sampled_from(
        ["shell(%s)", "read(%s)", "edit(%s)", "fetch(%s)", "Bash(%s:*)", "Read(%s)", "mcp__%s", "%s"]
    ),
    soup(RULE_PIECES, 8),
)
def test_a_rule_is_refused_or_can_be_applied_and_a_deny_rule_never_loosens(project, form, pattern):
    root = project.root
    try:
        allow, deny = (canonical(form % pattern, restricts=restricts) for restricts in (False, True))
    except ValueError:
        return
    deny = [
        rule.text for rule in with_real_paths((Rule("deny", text, "") for text in deny), root, project.home)
    ]
    for access, tool in (
        (Command("git push -f $x; cat src/*.py /a | grep -r a", root), "shell"),
        (Read(root / "src/a.py"), "read_file"),
        (Edit(root / ".env"), "edit_file"),
        (Fetch("a.test", 443, ("10.0.0.1", "::1")), "fetch"),
        (Outside("a server"), "mcp__src__push"),
    ):
        plain, allowed, denied, both = (
            ["allow", "ask", "deny"].index(decide(access, project.policy(**rules), tool).action)
            for rules in ({}, {"allow": allow}, {"deny": deny}, {"allow": allow, "deny": deny})
        )
        assert allowed <= plain <= denied
        assert both == 2 or denied == plain or denied < 2
