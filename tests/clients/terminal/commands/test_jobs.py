from support.box import wait_for
from support.model_server import call

SERVER = "python -u -m http.server 8123 --bind 127.0.0.1"
WAITER = ": '\x1b[2J'; printf '10%%\\r99%%\\n'; until [ -e done ]; do sleep 0.1; done; printf last"


def start(box, command):
    """Runs a task that leaves a job running, and returns its session's short id."""
    box.model.script(call("shell", command=command, background=True), "Started.")
    said = box.cli("run", "go", "--mode", "sandbox-edit").stderr
    assert "Job 1 is still running" in said
    return said.partition("To stop it: harness jobs stop 1 ")[2].strip()


def test_jobs_are_listed_read_opened_and_stopped(box):
    server = start(box, SERVER)
    waiter = start(box, WAITER)
    wait_for(lambda: box.json("jobs", server)[0]["ports"])
    listed = box.cli("jobs")
    assert "8123" in listed.stdout
    assert f"harness jobs open 1 {server}" in listed.stderr

    choices = box.cli("jobs", "stop", "1", status=1).stderr
    assert f"1 {server}  running: {SERVER}" in choices
    assert f"1 {waiter}  running: : '\\x1b[2J'" in choices
    assert "\x1b" not in listed.stdout + choices
    assert "No session of this folder" in box.cli("jobs", "stop", "1", "--folder", "/", status=1).stderr

    with box.spawn("jobs", "output", "1", waiter, "--follow") as following:
        assert following.stdout.readline() == "99%\n"
        box.write("done", "")
        assert following.stdout.read() == "last\n"

    # Only one job 1 still runs, so the number is enough.
    link, opened = box.cli("jobs", "open", "1", env={"BROWSER": "echo %s"}).stdout.split()
    # The browser's command line has a private file's name, and not the link.
    page = box.state / "sign-in.html"
    assert opened == page.as_uri()
    assert link in page.read_text()
    assert "not on 9" in box.cli("jobs", "open", "1", "--port", "9", status=1).stderr
    assert f"Stopped job 1: {SERVER}" in box.cli("jobs", "stop", "1").stderr
    assert "already ended" in box.cli("jobs", "stop", "1", waiter).stderr
    assert box.json("jobs") == []
    assert "exited with 0" in box.cli("jobs", waiter).stdout


def test_long_output_starts_at_a_whole_line(box):
    session = start(box, "seq 100001 130000; sleep 60")
    wait_for(lambda: box.cli("jobs", "output", "1", session).stdout.endswith("130000\n"))
    note, *lines = box.cli("jobs", "output", "1", session).stdout.splitlines()
    assert note == "[Earlier output is left out.]"
    assert {len(line) for line in lines} == {6}
