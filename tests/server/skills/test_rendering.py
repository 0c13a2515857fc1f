"""A `$1` is filled where it stands for an argument, and nowhere else."""

import pytest

from server.skills.test_discovery import Disk


def fenced(code, language="sh"):
    return f"```{language}\n{code}\n```"


@pytest.fixture
def render(tmp_path):
    return Disk(tmp_path.resolve()).render


@pytest.mark.parametrize(
    "body",
    [
        fenced("git log | awk '{print $2}'"),
        fenced("awk -F'\\t' '\n  NR > 1 {\n    sum[$1] += $2\n\n  }' data.tsv", ""),
        fenced("awk -F, \\\n  '{print $1}' data.csv").replace("\n", "\r\n"),
        fenced("ssh host \"df | awk '{print $2}'\""),
        fenced('awk "{print \\$2}" data'),
        "1. Count:\n\n   ~~~\n   gawk '$1 > 3'\n   ~~~",
        "<example>\n" + fenced("{ print $1 }", "awk") + "\n</example>",
        "Run `ps | awk '{print $2}'` first.",
        "Run ps | awk '{print $2}' first.",
        "Now: !`ps | awk '{print $1}'`",
        fenced("perl -ne 'print $1 if /id=(.*)/' log"),
        fenced("find . -exec sh -c 'wc -l \"$1\"' _ {} \\;"),
        fenced('greet() {\n  echo "${USER}: $1"\n}\ngreet you'),
        fenced("function greet { echo $1; }"),
        fenced('#!/bin/sh\ncp "$1" "$2"'),
        fenced('while [ $# -gt 0 ]; do\n  echo "$1"\n  shift\ndone'),
        fenced('cd "$(dirname "$0")"'),
        fenced("SELECT * FROM boats\nWHERE id = $1 AND port IN ($2)", "sql"),
        fenced('db.fetch("insert into boats values ($1, $2)", a, b)', "python"),
        "Always write `WHERE id = $1`.",
        fenced("name.replace(/(\\w+) (\\w+)/, '$2 $1')", "js"),
        fenced("rg '(\\d+)px' -r '$1rem'"),
        "Find: `(\\w+)_id`\nReplace with: `$1Id`",
        fenced("rewrite ^/old/(.*)$ /new/$1;", "nginx"),
        "A run costs $1, or $1.50 at night.",
        "Lunch is $5.",
        "The fee is $2.",
        "Plans are $1/month, $2 per seat and $3k up front.",
        "The free tier is $0.",
    ],
)
def test_code_and_prices_stay_as_written(render, body):
    text = render(body, "a b c d e f")
    assert text.replace("\r", "").startswith(body.replace("\r", "") + "\n\n")
    assert "\n\nARGUMENTS: a b c d e f" in text


@pytest.mark.parametrize(
    "body",
    [
        fenced("gh issue view <1>"),
        fenced("git checkout <2>"),
        fenced("git commit -m 'fix(core): <1>' && gh api \"repos/<2>\""),
        fenced("awk -v since=<1> '{print $2}' \"<2>\""),
        fenced("gh issue view <1> | awk '{print $0, $1}'"),
        fenced("sed -i 's/old/<1>/' notes"),
        fenced("grep -E '(\\w+)' <1>"),
        fenced("rg '(\\w+)' -r '$1' <1>"),
        fenced('show() { local id=$1; shift; echo "$id"; }\nshow <1>'),
        fenced("cat > <1>.sh <<'END'\n#!/bin/sh\necho $1\nEND\nsh <1>.sh <2>"),
        fenced("#!/bin/sh\necho $1") + "\n\n" + fenced("sh run.sh <1>"),
        fenced('psql -c "SELECT * FROM boats WHERE id = <1>"'),
        fenced("SELECT * FROM <1> WHERE name = '<2>' AND id = $1", "sql"),
        fenced('{"issue": <1>}', "json"),
        "Run `gh issue view <1>`, then open `<2>`.",
        "Use awk on <1>, but don't touch <2>: it's large.",
        "Look up the price of <1>. Spend under $5.",
        "Fix <1> in <2>/src. The free tier is $0.",
    ],
)
def test_a_placeholder_that_is_meant_is_filled(render, body):
    text = render(body.replace("<1>", "$1").replace("<2>", "$2"), "42 main c d e")
    assert text.startswith(body.replace("<1>", "42").replace("<2>", "main") + "\n\n")


def test_the_model_gets_the_arguments_and_a_note_of_what_was_not_filled(render):
    assert render("Tally $1: `awk '{print $1}'`", "May") == (
        "Tally May: `awk '{print $1}'`\n\n"
        "Left as written, being code or a price and not an argument: $1\n\nARGUMENTS: May"
    )


def test_the_author_can_mark_placeholders_and_literals_explicitly(render):
    body = "awk '/$ARGUMENTS[0]/ && /$port/ {print \\$2}'"
    assert render(body, "a b", "arguments: [boat, port]") == "awk '/a/ && /b/ {print $2}'"
    assert render("Assign it to $3", "a b c", "argument-hint: <id> <due date> <who>").startswith(
        "Assign it to c"
    )


def test_arguments_are_taken_as_they_are(render):
    assert render("$1 | $2 | $3", r"""'$2 \1' C:\new\$1 "\g<0>" """) == r"$2 \1 | C:\new\$1 | \g<0>"
