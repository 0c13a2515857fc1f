import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from harness_server.processes.capture import Capture, read_spill
from harness_server.redaction import Redactor

PIECES = {
    "plain\n": "plain\n",
    "é語🙂": "é語🙂",
    "\x1b[38;5;196m": "",
    "\x1b[2K": "",
    "\x1b(B": "",
    "\x1b]0;title\x07": "",
    "\x1b]8;;file:///a\x1b\\": "",
    "\0": "",
}


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(list(PIECES))), st.integers(1, 9))
def test_chunk_boundaries_do_not_change_the_output(pieces, size):
    data = "".join(pieces).encode()
    with tempfile.TemporaryDirectory() as folder:
        capture = Capture(Path(folder, "spill"), Redactor({}))
        live = ""
        for start in range(0, len(data), size):
            capture.feed(data[start : start + size])
            capture.flush()
            live += capture.take_live()
        capture.close()
        assert capture.take() == live == read_spill(Path(folder, "spill")) == "".join(map(PIECES.get, pieces))


def test_output_is_kept_when_the_spill_file_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    capture = Capture(tmp_path / "file" / "spill", Redactor({}))
    capture.feed(b"first" + "語".encode() * 50_000 + b"last")
    capture.close()
    text = capture.take()
    assert text.startswith("first語")
    assert "語last\n[The rest could not be saved" in text
