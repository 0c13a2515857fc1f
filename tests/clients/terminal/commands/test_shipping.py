from support.model_server import call
from support.repos import git, hook, identify


def test_a_script_commits_and_pushes_only_with_the_flags_that_agree(repo, tmp_path):
    project, remote = repo.project, tmp_path / "remote.git"
    identify(project)
    git(tmp_path, "init", "-q", "--bare", remote)
    git(project, "remote", "add", "origin", remote)
    hook(project, ".git/hooks/pre-commit", "sh lint.sh")
    repo.model.script(call("write_file", path="lint.sh", content="echo linted\n"), "done", "Add a linter")
    repo.cli("run", "--mode", "sandbox-edit", "go")
    assert "add --allow-unsandboxed" in repo.cli("commit", "--yes", status=1).stderr
    assert "linted\nCommitted 1 file" in repo.cli("commit", "--yes", "--allow-unsandboxed").stderr
    repo.write("a", "the user's own\n")
    repo.model.script(call("shell", command="echo more >> a"), "done")
    repo.cli("run", "--mode", "sandbox-edit", "go")
    assert "Name each file" in repo.cli("commit", "--yes", "-m", "More", status=1).stderr
    assert "add --yes" in repo.cli("push", status=1).stderr
    assert repo.json("push", "--yes")["status"] == "ok"
    assert git(remote, "log", "--all", "--format=%s") == "Add a linter\nstart\n"
