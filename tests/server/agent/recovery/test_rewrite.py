import pytest

from harness_server.agent.recovery.rewrite import content_of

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
