import subprocess

from harness import events as ev
from harness_cli.output import restorations
from support.model_server import call
from support.terminal import Terminal


def write(path):
    return call("write_file", path=path, content=path)


def test_undo_and_rewind_report_and_ask_about_what_may_be_someone_elses(box):
    # An untraced command that does not name the file that it writes.
    box.write("make.sh", "echo made > unsure")
    box.model.script(write("a"), write("b"), "one", write("c"), call("shell", command="sh make.sh"), "two")
    box.cli("run", "--mode", "full-access", "first")
    session_id = box.json("sessions")[0]["session_id"]
    box.cli("run", "--session", session_id, "second")

    def present():
        return sorted(path.name for path in box.project.iterdir() if path.name != "make.sh")

    assert [row.split()[-2:] for row in box.cli("rewind").stdout.splitlines()[1:]] == [
        ["a,", "b"],
        ["c,", "unsure"],
    ]
    refused = box.cli("rewind", "--turn", "2", status=1)
    assert "  unsure\n" in refused.stderr
    assert "--yes" in refused.stderr
    assert (present(), len(box.json("rewind"))) == (["a", "b", "c", "unsure"], 2)

    with Terminal(box, "undo") as terminal:
        terminal.expect("+made")
        terminal.answer("[c]ancel:", "o")
        assert terminal.status() == 0
    assert present() == ["a", "b", "unsure"]
    box.cli("redo")

    undone = box.cli("undo", "--path", "a")
    assert (undone.stdout, undone.stderr.split("\n")[0]) == (
        "removed   a\n",
        "Undone: part of turn 1, “first”",
    )
    assert box.json("rewind", "--turn", "2", "--yes")["text"] == "second"
    assert present() == ["b"]
    shown = box.cli("sessions", "show", session_id).stdout
    assert shown.index("> first") < shown.index("was rewound") < shown.index("> second")
    assert ", rewound: second" in box.cli("trace").stdout


def test_a_terminal_gets_a_summary_of_thousands_of_files_and_a_pipe_gets_them_all(
    capsys, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    paths = tuple(f"{tmp_path}/build/{number}" for number in range(5000))
    event = ev.Undone("t", paths, {f"{tmp_path}/mine\nremoved   x": "you changed it"}, paths, turn=3)
    restorations.print_report(event)
    assert len(capsys.readouterr().out.splitlines()) == 5001
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    restorations.print_report(event)
    *_, more, left = shown = capsys.readouterr().out.splitlines()
    assert len(shown) == 22
    assert "4,980 in build/" in more
    assert "you changed it" in left


def test_a_path_in_the_project_means_that_file_in_the_sessions_worktree(box):
    box.write("kept", "kept")
    for command in ("init", "add .", "-c user.name=t -c user.email=t@example.com commit -m first"):
        subprocess.run(["git", *command.split()], cwd=box.project, check=True, capture_output=True)
    box.model.script(write("a"), "done")
    box.cli("run", "--worktree", "--mode", "sandbox-edit", "go")
    assert box.cli("rewind").stdout.endswith("  a\n")
    assert box.json("undo", "--path", "a")["removed"] == [f"{box.json('sessions')[0]['worktree']}/a"]
