"""Runs the ACP bridge on stdin and stdout until the editor disconnects."""

import asyncio
import signal
from contextlib import suppress
from typing import cast

from acp import Agent, run_agent

from harness_acp.bridge import Bridge


async def serve(bridge: Bridge) -> None:
    # The `acp` package calls only the methods that exist, so the bridge need not define them all.
    serving = asyncio.create_task(run_agent(cast(Agent, bridge), observers=[bridge.observe]))
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await serving
    finally:
        await bridge.close()
