"""Piped input that cannot be sent as it is."""

import socket


def test_binary_input_is_refused_and_text_in_another_encoding_gets_a_warning(box):
    refused = box.cli("run", "describe it", stdin=b"\x89PNG\r\n\x1a\n\0\0\0\r", status=1)
    assert ("is binary" in refused.stderr, "--image" in refused.stderr) == (True, True)
    assert not box.model.requests
    box.model.script("ok")
    assert "iconv" in box.cli("run", "review", stdin="café".encode("latin-1")).stderr
    assert box.conversation()[0]["content"] == "review\n\ncaf\ufffd"


def test_a_silent_socket_on_stdin_is_skipped_with_a_notice(box):
    box.model.script("ok")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        answer, notes = box.spawn("run", "go", stdin=theirs).communicate()
    assert (answer, "No input came on stdin" in notes) == ("ok\n", True)
