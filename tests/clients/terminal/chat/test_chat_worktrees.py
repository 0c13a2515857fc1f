from support.model_server import call
from support.repos import git, identify
from support.tmux import Tmux


def test_the_chat_shows_accepts_and_discards(repo):
    writes = [call("write_file", path=name, content="some words\n") for name in ("kept", "lost")]
    repo.model.script(writes[0], "first done", writes[1], "second done", "own command done")
    repo.write(".claude/commands/commit.md", "Do it my way")
    identify(repo.project)
    with Tmux(repo) as tmux:
        chat = tmux.open("--worktree", "--mode", "sandbox-edit", ready="project (worktree)")
        chat.send("go")
        chat.expect("first done")
        chat.send("/worktree accept")
        chat.expect("Accepted 1 file")
        chat.send("more")
        chat.expect("second done")
        (tree,) = repo.home.glob("worktrees/*/lost")
        tree.write_text("by hand\n")
        chat.send("/worktree")
        chat.expect("by hand")
        tree.write_text("saved since\n")
        chat.send("/worktree accept")
        chat.expect("changed after its diff was shown")
        chat.send("/worktree branch mine Save it")
        chat.expect("Commit 1 file to the new branch mine?")
        chat.press("Down", "Enter")
        chat.expect("Committed 1 file")
        chat.send("/worktree discard")
        chat.expect("Discard them")
        # The start of a message, which narrows the list to "Discard them".
        chat.press("a", "Enter")
        chat.expect("Nothing was discarded")
        chat.send("/worktree discard")
        chat.expect("Discard them")
        chat.press("Down", "Enter")
        chat.expect("Removed the worktree")
        chat.send("/worktree restore")
        chat.expect("Restored the discarded worktree")
        chat.send("/commit")
        chat.expect("own command done")
    assert git(repo.project, "show", "mine:lost") == "saved since\n"
    assert tree.read_text() == "saved since\n"
    assert (repo.project / "kept").exists()
    assert not (repo.project / "lost").exists()
