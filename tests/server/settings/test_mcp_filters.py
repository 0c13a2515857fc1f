"""Claude Code's lists of allowed and denied MCP servers."""

import pytest

from harness_protocol.mcp import McpServer
from harness_server.settings.mcp_filters import refusal

LOCAL, REMOTE = McpServer("npx", ("docs",)), McpServer(url="https://MCP.example/v1/mcp")
NAME = {"serverName": "docs"}


@pytest.mark.parametrize(
    ("key", "entries", "running"),
    [
        ("allowed", [], []),
        ("allowed", [NAME], [LOCAL, REMOTE]),
        ("allowed", [NAME, {"serverCommand": ["npx", "other"]}], [REMOTE]),
        ("allowed", [NAME, {"serverUrl": "https://*.example/v2/*"}], [LOCAL]),
        ("denied", [{"serverUrl": "https://mcp.example"}], [LOCAL]),
        ("denied", [{"serverCommand": ["npx", "docs"]}], [REMOTE]),
        ("denied", ["docs"], []),
    ],
)
def test_which_servers_run(key, entries, running):
    settings = {f"{key}McpServers": entries}
    assert [each for each in (LOCAL, REMOTE) if not refusal(settings, "docs", each)] == running
