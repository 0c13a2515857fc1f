"""An editor: the ACP package's own client on `harness acp`. Each message is checked against ACP's schema."""

import asyncio
import json
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

import acp
from acp import schema
from acp.connection import StreamDirection
from jsonschema import Draft202012Validator

from support.box import HARNESS
from support.forks import Template, can_fork

SCHEMA = (
    Path(__file__).parents[1] / "clients/acp/node_modules" / "@agentclientprotocol/sdk/schema/v1/schema.json"
)
_BRIDGE = Template("import harness_cli.main, harness_acp.serve")


@cache
def _validator(method, is_result):
    definitions = json.loads(SCHEMA.read_text())["$defs"]
    [name] = [
        name
        for name, definition in definitions.items()
        if definition.get("x-method") == method and name.endswith("Response") == is_result
    ] or [None]
    assert name, f"ACP has no method {method}"
    return Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": definitions})


def check(frames):
    """Validates (direction, message) pairs against ACP's schema."""
    requests = {}
    for direction, frame in frames:
        if "method" in frame:
            requests[direction, frame.get("id")] = frame["method"]
            _validator(frame["method"], False).validate(frame["params"])
        elif "result" in frame:
            [asker] = set(StreamDirection) - {direction}
            _validator(requests[asker, frame["id"]], True).validate(frame["result"])
        else:
            assert isinstance(frame["error"]["code"], int)
            assert frame["error"]["message"]


class Question:
    def __init__(self, call, options):
        self.call, self.options = call, options
        self.answer = asyncio.Future()

    def choose(self, option_id):
        self.answer.set_result(schema.AllowedOutcome(option_id=option_id))

    def dismiss(self):
        self.answer.set_result(schema.DeniedOutcome())


class Editor:
    def __init__(self, box):
        self.box, self.frames = box, []
        self.questions = asyncio.Queue()
        self.session_id = None
        self._arrived = asyncio.Event()

    def observe(self, event):
        self.frames.append((event.direction, event.message))
        self._arrived.set()

    async def session_update(self, **_):
        pass

    async def request_permission(self, tool_call, options, **_):
        self.questions.put_nowait(question := Question(tool_call, options))
        return schema.RequestPermissionResponse(outcome=await question.answer)

    async def new(self, *steps, **params):
        self.box.model.script(*steps)
        made = await self.agent.new_session(cwd=str(self.box.project), **{"mcp_servers": []} | params)
        self.session_id = made.session_id
        return made

    async def load(self, session_id):
        self.session_id = session_id
        return await self.agent.load_session(cwd=str(self.box.project), session_id=session_id, mcp_servers=[])

    def start(self, *blocks):
        blocks = [
            schema.TextContentBlock(text=each) if isinstance(each, str) else each for each in blocks or ["go"]
        ]
        return asyncio.create_task(self.agent.prompt(session_id=self.session_id, prompt=blocks))

    async def prompt(self, *blocks):
        return (await self.start(*blocks)).stop_reason

    async def beside(self):
        """Subscribes a second client to the editor's session."""
        return await (await self.box.rpc("terminal")).attach(self.session_id)

    def updates(self, *kinds):
        every = [
            frame["params"]["update"] for _, frame in self.frames if frame.get("method") == "session/update"
        ]
        return [update for update in every if not kinds or update["sessionUpdate"] in kinds]

    def text(self, kind="agent_message_chunk"):
        """The streamed text, without the verdict that follows every change when no check is set."""
        chunks = (update["content"].get("text", "") for update in self.updates(kind))
        return "".join(chunk for chunk in chunks if "○ unchecked" not in chunk)

    async def until(self, found):
        async with asyncio.timeout(30):
            while not (value := found()):
                self._arrived.clear()
                await self._arrived.wait()
        return value


@asynccontextmanager
async def _spawned(editor, args, **options):
    opening = acp.spawn_agent_process(editor, HARNESS, "acp", *args, observers=[editor.observe], **options)
    async with opening as (agent, process):
        yield agent, process
    assert b"Traceback" not in await process.stderr.read()


@asynccontextmanager
async def _forked(editor, args, **options):
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    with _BRIDGE.spawn(Path(HARNESS).read_text(), [HARNESS, "acp", *args], **options) as process:
        reading, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), process.stdout
        )
        writing = await loop.connect_write_pipe(lambda: asyncio.StreamReaderProtocol(None), process.stdin)
        writer = asyncio.StreamWriter(*writing, None, loop)
        agent = acp.connect_to_agent(editor, writer, reader, observers=[editor.observe])
        try:
            yield agent, process
        finally:
            await agent.close()
            writer.close()
            await asyncio.wait_for(asyncio.to_thread(process.wait), 30)
            reading.close()
        assert b"Traceback" not in process.stderr.read()


@asynccontextmanager
async def open_editor(box, *args, env=None, name="editor", kind=Editor, **capabilities):
    """Connects an editor to a new bridge."""
    editor, env = kind(box), box.env | (env or {})
    async with (_forked if can_fork(env) else _spawned)(
        editor, args, env=env, cwd=box.home.parent
    ) as started:
        editor.agent, editor.process = started
        editor.greeting = await editor.agent.initialize(
            protocol_version=1,
            client_capabilities=schema.ClientCapabilities(**capabilities),
            client_info=schema.Implementation(name=name, version="1"),
        )
        yield editor
    check(editor.frames)
