"""Fuzzes the diffs that users approve and review, which git must be able to apply."""

import io
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fuzz.inputs import rounds, soup
from harness_server.tools.files import diffs
from harness_server.workspace.checkpoints import patches
from harness_server.workspace.checkpoints.values import FileChange, make_version

texts = soup(
    [
        "a\n",
        "b\n",
        "same\n" * 8,
        "\n",
        "a",
        "\r\n",
        "\r",
        "\f",
        "\u2028",
        "-- a\n",
        "++ b\n",
        "@@ -1 +1 @@\n",
        "\\ é",
    ],
    8,
)
names = soup([" ", "\t", "\n", '"', "\\", "é", "-", " b"], 3).map("a{}".format)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("patched")


def applied(folder, name, old, patch):
    """Applies a diff with git, and returns every file that exists afterwards."""
    for path in folder.iterdir():
        path.unlink()
    if old is not None:
        (folder / name).write_bytes(old.encode())
    done = subprocess.run(["git", "apply"], input=patch.encode(), cwd=folder, capture_output=True)
    assert done.returncode == 0, (patch, done.stderr)
    return {path.name: path.read_bytes().decode() for path in folder.iterdir()}


@rounds(40)
@given(st.lists(st.sampled_from("abc")), st.lists(st.sampled_from("abc")))
def test_a_diffs_opcodes_turn_old_into_new(old, new):
    steps = diffs.opcodes(old, new)
    assert [line for _, i, j, _, _ in steps for line in old[i:j]] == old
    assert [line for tag, i, j, k, m in steps for line in (old[i:j] if tag == "equal" else new[k:m])] == new


@rounds(16)
@given(names, st.none() | texts, texts)
@example("a\t", "a\n", "")
@example("a\n@@ -1 +1 @@", None, "a\n")
def test_the_preview_of_an_edit_applies(folder, name, old, new):
    if (old or "") != new:
        assert applied(folder, name, old, diffs.unified(name, old, new)) == {name: new}


@rounds(16)
@given(names, st.none() | texts, st.none() | texts)
@example("a", "same\n" * 8, "other\n" + "same\n" * 7)
def test_the_diff_of_a_turn_applies(folder, name, old, new):
    contents = {key: text.encode() for key, text in (("old", old), ("new", new)) if text is not None}
    versions = (make_version(0o100644, key) if key in contents else None for key in ("old", "new"))
    if old != new:
        changes = [FileChange(str(folder / name), *versions)]
        patch = patches.render(lambda key: io.BytesIO(contents[key]), folder, changes, 10_000, str)
        assert applied(folder, name, old, patch) == ({} if new is None else {name: new})
