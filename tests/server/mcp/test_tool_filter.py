"""A typo in `disabled_tools` does not leave the tool on."""

import json

from support import tiny_mcp
from support.mcp_calls import results, tiny


async def test_a_misspelt_name_starts_no_session(box):
    server = f"command = {json.dumps(tiny_mcp.COMMAND)}\nargs = {json.dumps(tiny_mcp.ARGS)}"
    box.configure(f'[mcp.tiny]\n{server}\ndisabled_tools = ["tuoch"]')
    rpc = await box.rpc()
    # It waits for the server, whose tools are then known.
    box.cli("mcp", "list", "tiny")
    refusal = await rpc.error("session/create", folder=str(box.project))
    assert "The nearest is touch" in refusal.message


async def test_a_name_misspelt_during_a_session_stops_the_call(box):
    server = f"[mcp.tiny]\ncommand = {json.dumps(tiny_mcp.COMMAND)}\nargs = {json.dumps(tiny_mcp.ARGS)}\n"
    box.configure(server)
    session = await box.session(mode="full-access")
    box.configure(server + 'disabled_tools = ["tuoch"]')
    assert "The nearest is touch" in (await results(box, session, tiny("touch", path="no")))[0][1]
    assert not (box.project / "no").exists()
