import pytest

from harness_protocol.values import Attachment
from harness_server.agent.recovery.rewrite import content_of, shows_exactly

CODE = "  a = 1\n\nb = 2\n"


@pytest.mark.parametrize(
    "reply",
    [
        CODE,
        f"```python\n{CODE}",
        f"{CODE}```",
        f"a.py:\n{CODE}",
        f"Here is the whole of the file that you asked for:\n```\n{CODE}```\nRun:\n```sh\nls\n```",
    ],
)
def test_the_files_text_is_taken_from_the_reply(reply):
    assert content_of(reply, "a.py") == CODE


@pytest.mark.parametrize(
    ("data", "shown", "is_exact"),
    [
        (b"a\r\n\r\nb\r\n\r\n", "a\n\nb\n", True),
        (b"", "[The file is empty.]", True),
        (b"abc\n", "a[... 2 more characters]", False),
        (b"<harness>\n", "<harness>", False),
    ],
)
def test_a_file_is_rewritten_only_from_its_exact_text(tmp_path, data, shown, is_exact):
    (tmp_path / "a").write_bytes(data)
    assert shows_exactly(Attachment("a", shown), str(tmp_path / "a")) is is_exact
