import pytest

from harness_server.redaction import Redactor
from harness_server.tools.files import user_text
from harness_server.tools.tool import ToolError

SECRET, HIDDEN = "hunter2hunter2hunter2", "[REDACTED:MY_TOKEN]"
# Two secrets with one placeholder.
A, B = "first-of-two-values", "second-of-two-values"
REDACTOR = Redactor({"MY_TOKEN": SECRET}, values=[A, B])
EITHER = REDACTOR.redact(A)
URL = "postgres://app:s3cr3tPassw0rd@db/app\n"


@pytest.mark.parametrize(
    ("proposed", "typed", "written"),
    [
        (b"a\r\nb\r\n", "a\nB\nc\n", b"a\r\nB\r\nc\r\n"),
        (b"a\r\nb\nc\rd", "a\r\nb\r\nc\r\nD\r\n", b"a\r\nb\nc\rD\n"),
        (b"a\rb\r", "a\nB", b"a\rB"),
        (b"", "new\n", b"new\n"),
        (b"a\n", "", b""),
        (b"\xef\xbb\xbfa\n", "\ufeffé\n", "\ufeffé\n".encode()),
        ("a\r\n".encode("utf-16"), "a\né\n", "a\r\né\r\n".encode("utf-16")),
        (b"caf\xe9\nb\n", "caf\ufffd\nB\n", b"caf\xe9\nB\n"),
        (f"k={SECRET}\nb\n".encode(), f"k={HIDDEN}\nB\n", f"k={SECRET}\nB\n".encode()),
        (f"k={SECRET}\nb\n".encode(), f"b\nkey = {HIDDEN}\n", f"b\nkey = {SECRET}\n".encode()),
        (f"a={A}\n\nb={B}\n".encode(), f"a={EITHER}\n\nc={EITHER}\n", f"a={A}\n\nc={B}\n".encode()),
    ],
)
def test_what_the_user_did_not_change_keeps_its_bytes(proposed, typed, written):
    assert user_text.encode(typed, proposed, REDACTOR) == written


@pytest.mark.parametrize(
    ("proposed", "typed", "words"),
    [
        (b"caf\xe9\n", "caf\ufffd!\n", "not UTF-8"),
        (b"caf\xe9\n", "caf\ufffd\né\n", "not UTF-8"),
        (b"a\n", f"{HIDDEN}\n", "in place of a secret"),
        (f"k={SECRET}\n".encode(), f"k={HIDDEN[:-1]}\n", "in place of a secret"),
        (f"{A} {B}\n".encode(), f"{EITHER} {EITHER}!\n", "unclear which secret"),
        (f"{A}\n{B}\n".encode(), f"{EITHER}\n", "only in what is hidden"),
        (URL.encode(), REDACTOR.redact(URL).removeprefix("postgres://app:"), "no longer be hidden"),
    ],
)
def test_a_version_that_would_damage_or_show_something_is_refused(proposed, typed, words):
    with pytest.raises(ToolError, match=words):
        user_text.encode(typed, proposed, REDACTOR)
