import threading

from support.model_server import Reply, call
from support.tmux import Tmux


def test_rows_give_their_facts_and_the_viewer_has_the_rest_while_an_approval_waits(box):
    box.write("src/a.py", "".join(f"value_{n} = {n}\n" for n in range(1, 201)))
    opened = threading.Event()
    looks = [
        call("read_file", path="src/a.py", offset=11, limit=90),
        call("search", pattern="= 20", path="src"),
    ]
    steps = iter([Reply("", looks), call("write_file", path="made.txt", content="made"), "all done"])

    def respond(_):
        if len(box.model.requests) == 2:
            opened.wait(30)
        return next(steps)

    box.model.respond = respond
    with Tmux(box) as tmux:
        window = tmux.open(rows=20)
        window.send("go")
        text = window.expect("Search for = 20  in src: 2 matches in 1 file")
        assert "Read src/a.py  lines 11-100 of 200" in text
        assert "value_" not in text
        window.type("a draft")
        window.press("C-t")
        assert "value_12 " not in window.expect("src/a.py:200:value_200")
        opened.set()
        window.expect("An approval is waiting")
        window.send("y/VALUE_12 ")
        window.expect("value_12 = 12")
        window.press("q")
        window.expect("› a draft")
        assert not (box.project / "made.txt").exists()
        window.press("C-u")
        window.answer("y")
        window.expect("all done")
