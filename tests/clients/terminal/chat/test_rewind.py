from support.model_server import call
from support.tmux import Tmux


def test_esc_twice_rewinds_and_other_terminals_see_what_no_longer_stands(box):
    box.write("make.sh", "echo made > unsure")
    box.model.script("first reply", call("shell", command="sh make.sh"), "second reply")
    with Tmux(box) as tmux:
        window = tmux.open("--mode", "full-access", ready="/help")
        window.send("say hello")
        window.expect("first reply")
        window.send("make it")
        window.expect("unchecked")
        watching = tmux.open("--continue", ready="second reply")
        window.press("Escape", "Escape")
        assert "1. say hello · no changes" in window.expect("› 2. make it · unsure")
        window.press("Enter")
        window.expect("› The files and the conversation")
        window.press("Enter")
        assert "+made" in window.expect("Take those back too?")
        window.press("Up", "Enter")
        window.expect("› make it", 2)
        watching.expect("Rewound the files and the conversation to before turn 2")
        assert not (box.project / "unsure").exists()
        late = tmux.open("--continue", ready="Rewound").text()
        assert "↶ rewound: make it" in late
        assert "first reply" in late
        assert "second reply" not in late
        watching.send("/redo")
        window.expect("restored unsure")
