"""The rules for when `make surface` may drop a line."""

import pytest

from compat import promises, surface
from support.repos import git, repository, write

STEER = "command harness run --steer: flag"
RUN = "command harness run needs: nothing"
SECRET = "command harness run --secret: flag"
STEP = "- `harness run --steer` is gone. Upgrade: use `--now`.\n"


def changelog(unreleased="", released=""):
    return f"# Changelog\n\n## Unreleased\n\n{unreleased}\n## 0.1.0\n\n{released}"


def needing_steps(before, after, entries=""):
    release = promises.Release(set(map(promises.name_of, before)), set(promises.words(" ".join(before))))
    return promises.without_step(before, after, changelog(entries), release)


@pytest.fixture(
    params=[
        pytest.param(("docs/commands.md", "docs/architecture.md"), id="flat"),
        pytest.param(("docs/reference/commands.md", "docs/internals/contributing.md"), id="folders"),
    ]
)
def root(tmp_path, request):
    """A project whose release documented --steer and not --secret. Today's docs show neither."""
    user_page, internal_page = request.param
    files = {surface.RECORD: f"{SECRET}\n{STEER}\n{RUN}\n", user_page: "`harness run --steer`\n"}
    repository(tmp_path, files | {internal_page: "`--secret`\n", "CHANGELOG.md": changelog()})
    row = f"| 1 | 0.1.0 | `{git(tmp_path, 'rev-parse', '--short', 'HEAD').strip()}` |\n"
    write(tmp_path, {promises.FORMATS_PAGE: row, user_page: "`harness run`\n"})
    return tmp_path


def test_a_documented_line_is_dropped_only_with_its_step(root):
    now, asks_for_step = {RUN, SECRET}, "CHANGELOG.md that names `harness run --steer`"
    with pytest.raises(SystemExit, match=asks_for_step):
        surface.record(now, root)
    assert asks_for_step in surface.check(now, root)

    write(root, {"CHANGELOG.md": changelog(STEP)})
    surface.record(now, root)
    assert (surface.recorded(root), surface.check(now, root)) == (now, "")


def test_undocumented_and_unreleased_lines_need_no_step(root):
    later = "command harness attach --steer: flag"
    assert "run `make surface`" in surface.check({RUN, SECRET, STEER, later}, root)
    surface.record({RUN, SECRET, STEER, later}, root)
    assert later in surface.recorded(root)
    surface.record({RUN, STEER}, root)
    assert surface.recorded(root) == {RUN, STEER}


def test_an_errors_kind_needs_a_step_though_no_page_lists_it():
    release = promises.Release({"stale"}, words=set())
    assert promises.without_step({"kind stale"}, set(), changelog(), release) == ["kind stale"]


def test_without_the_release_in_git_nothing_is_dropped(root):
    write(root, {promises.FORMATS_PAGE: "| 1 | 0.1.0 | `0000000` |\n"})
    with pytest.raises(SystemExit, match="Fetch the full history"):
        surface.record({RUN, STEER}, root)
    assert SECRET in surface.recorded(root)


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        (changelog(STEP), True),
        (changelog(f"### Removed\n\n{STEP}"), True),
        (changelog("- `harness run --steer` is gone.\n  **Upgrade:**\n  use `--now`.\n"), True),
        (changelog(STEP).replace("\n", "\r\n"), True),
        (changelog(released=STEP), False),
        (changelog("- `harness run --steer` is gone.\n"), False),
        (changelog("- `harness run --steer` is gone. **Upgrade:**\n"), False),
        (changelog("- `harness run --steer` is gone.\n- Other news. Upgrade: do this.\n"), False),
        (changelog("- harness run --steer is gone. Upgrade: use `--now`.\n"), False),
        (changelog(f"<!--\n{STEP}-->\n"), False),
    ],
)
def test_a_step_is_in_the_unreleased_entry_that_has_the_name(text, counts):
    assert ("harness run --steer" in promises.names_with_steps(text)) == counts


def test_a_name_covers_its_parts_only_if_it_is_gone():
    entry, other = "- `harness run` changed. Upgrade: do this.\n", "command harness runs needs: nothing"
    assert needing_steps({RUN, STEER}, {RUN}, entry) == [STEER]
    assert needing_steps({RUN, STEER, other}, set(), entry) == [other]


@pytest.mark.parametrize(
    ("before", "after", "needs_step"),
    [
        ("string (minLength 1, maxLength 256)", "string (minLength 0, maxLength 1000)", False),
        ("string (minLength 1, maxLength 256)", "string (minLength 2, maxLength 1000)", True),
        ("string (maxLength 256)", "string (maxLength 99)", True),
        ("string (maxLength 256)", "string (minLength 1, maxLength 256)", True),
        ("number (exclusiveMinimum 0.5)", "number (exclusiveMinimum 0)", False),
        ("intrange, min 1, max 32 = 4", "intrange, min 1, max 64 = 4", False),
        ("intrange, min 1, max 32 = 4", "intrange, min 1, max 64 = 8", True),
    ],
)
def test_a_wider_limit_needs_no_step(before, after, needs_step):
    assert bool(needing_steps({f"setting a: {before}"}, {f"setting a: {after}"})) == needs_step


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("chat /undo", "/undo"),
        ("command harness approve --scope may be session", "harness approve --scope"),
        ("command harness run argument 1: string, many", "harness run"),
        ("method session/list result: SessionPage", "session/list"),
        ("python methods.SESSION_LIST: session/list", "session/list"),
        ("python Session.run(wait): bool = False, by name", "Session.run(wait)"),
        ("type Send.careful: boolean = false", "Send.careful"),
        ("setting mcp.*.enabled: boolean = true", "mcp.*.enabled"),
        ("setting  needs: nothing", "config.toml"),
        ("vscode command harness.undo", "harness.undo"),
        ("protocol 1", "protocol"),
    ],
)
def test_a_line_is_named_as_users_write_it(line, name):
    assert promises.name_of(line) == name
