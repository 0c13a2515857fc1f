import socket

import pytest

from harness_protocol.errors import Conflict
from harness_server.daemon.listeners import loopback_listeners


def test_no_preview_is_served_while_another_program_has_the_other_loopback_address():
    with socket.create_server(("127.0.0.1", 0)) as web:
        try:
            other = socket.create_server(("::1", web.getsockname()[1]), family=socket.AF_INET6)
        except OSError:
            pytest.skip("This machine has no IPv6.")
        with other, pytest.raises(Conflict, match="of ::1"):
            loopback_listeners(web)
