import socket
import tempfile
from pathlib import Path

import pytest

from harness_server.tools.web import download
from support.network import online
from support.site import Page, Site


@pytest.fixture
def base():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder).resolve()


@pytest.fixture
def lookups(monkeypatch):
    """Stands in for DNS, where only names under `.lan.test` exist, on loopback. Lists the queries."""
    names = []

    def look_up(host):
        names.append(host)
        if not host.endswith(".lan.test"):
            raise socket.gaierror("no such name")
        return ["127.0.0.1"]

    monkeypatch.setattr(download, "look_up", look_up)
    return names


@pytest.fixture
async def session(base, lookups):
    async with online(base) as session:
        yield session


@pytest.fixture
def site():
    with Site() as site:
        site.pages["/"] = Page(b"hello\n")
        yield site
