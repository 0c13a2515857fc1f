import pytest

from harness_server.api.previews import origins
from harness_server.settings.schema import ServerSettings


@pytest.mark.parametrize(
    ("url", "port"),
    [
        # A tunnel's port, which is not the daemon's.
        ("http://127.0.0.1:9000", 9000),
        ("http://[::1]:7420", 7420),
        ("http://localhost", 80),
        ("http://localhost:8443", None),
        ("https://localhost:7420", None),
        ("http://192.0.2.1:7420", None),
        ("http://localhost:x", None),
    ],
)
def test_only_a_client_on_plain_loopback_gets_a_name_under_localhost(url, port):
    assert origins.loopback_port(url, ServerSettings(public_url="https://localhost:8443")) == port
