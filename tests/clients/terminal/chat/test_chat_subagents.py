from support.model_server import call
from support.subagents import SessionScripts
from support.tmux import Tmux


def test_a_terminal_that_joins_answers_for_a_subagent_and_can_open_it(box):
    scripts = SessionScripts(box.model)
    scripts("go", call("delegate", task="make it"), "all done")
    scripts("make it", call("write_file", path="made.txt", content="made"), "the child's report")
    box.cli("run", "go", status=3)

    with Tmux(box) as tmux:
        window = tmux.open("--continue", ready="asks (Delegate make it)")
        window.answer("y")
        window.expect("all done")
        window.send("/agents")
        window.expect("↳ make it")
        window.press("Enter")
        window.expect("the child's report")
        window.send("/agents")
        window.expect("all done", 2)

    assert (box.project / "made.txt").read_text() == "made"
