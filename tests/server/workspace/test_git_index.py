import pytest

from harness_server.workspace import git_index
from support.repos import git

FORMS = {
    "default": [],
    "version 3": [("add", "--intent-to-add", "later")],
    "version 4": [("update-index", "--index-version", "4")],
    "split": [("update-index", "--split-index"), ("add", "later")],
    "with a tree cache": [("write-tree",)],
}


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_index_gives_the_same_names(tmp_path, form, hashes):
    files = {"n" * length for length in range(1, 20)} | {"a-b", "a.b", "a0", "é\n"}
    (tmp_path / "a/deep").mkdir(parents=True)
    for name in (*files, "a/deep/x", "a/y"):
        (tmp_path / name).touch()
    git(tmp_path, "init", f"--object-format={hashes}")
    git(tmp_path, "add", ".")
    (tmp_path / "later").touch()
    for command in FORMS[form]:
        git(tmp_path, *command)
        files |= {"later"} & set(command)
    tracked = git_index.tracked(str(tmp_path))
    assert tracked.names_in(str(tmp_path)) == dict.fromkeys(files, False) | {"a": True}
    assert tracked.names_in(f"{tmp_path}/a") == {"deep": True, "y": False}
    assert not tracked.names_in(f"{tmp_path}/a0")
    assert not tracked.names_in(str(tmp_path.parent))
