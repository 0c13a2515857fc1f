from harness_server.workspace.outline import Outline, outline
from support.repos import write


def test_folders_open_while_they_fit(tmp_path):
    names = ["a.py", "src/deep/b.py", ".github/ci.yml", "node_modules/x/i.js", "closed/c.py"]
    write(tmp_path, dict.fromkeys([*names, *(f"data/{number}.csv" for number in range(9))], ""))
    found = outline(tmp_path, 10, lambda path: path.name != "c.py")
    assert found == Outline([".github/", "a.py", "closed/", "data/", "node_modules/", "src/deep/b.py"], False)
    assert outline(tmp_path, 2, lambda path: True) == Outline([".github/", "a.py"], True)
