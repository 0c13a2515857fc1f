from harness_server.workspace import tree
from support import ordinary_user


def test_a_folder_that_cannot_be_entered_is_walked_as_empty(tmp_path):
    (tmp_path / "closed").mkdir(0)
    assert not any(ordinary_user.call(lambda: list(tree.unignored(tmp_path / "closed"))))
