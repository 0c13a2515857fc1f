"""The vendors' SDKs as the reference: for our requests, and for the streams that other tests rely on.

They take seconds to import, so the tests do that, and not every worker that collects this file.
"""

import collections.abc
import functools
import json
import pkgutil
import types
import typing

import httpx2
import pytest
import typing_extensions

from harness_protocol.values import Image
from harness_server.providers.conversation import AssistantMessage, Call, CallResult, UserMessage
from harness_server.providers.endpoint import ANTHROPIC_VERSION
from support.model_bench import KEY
from support.model_server import Reply, call

REPLY = Reply("Let me see.", [call("read_file", path="a")], thinking="hm", usage=(30, 7))
HELLO = [{"role": "user", "content": "Hello"}]
PARAMS = {
    "chat": "openai.types.chat.completion_create_params:CompletionCreateParamsStreaming",
    "responses": "openai.types.responses.response_create_params:ResponseCreateParamsStreaming",
    "anthropic": "anthropic.types.message_create_params:MessageCreateParamsStreaming",
}


@functools.cache
def hints_of(kind):
    return typing.get_type_hints(kind, include_extras=True)


def fits(value, kind):
    """Whether JSON has an SDK's parameter type. Pydantic would pass unknown keys and skip iterables."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if typing_extensions.is_typeddict(kind):
        hints = hints_of(kind)
        required = {name for name, hint in hints.items() if typing.get_origin(hint) is typing.Required}
        return (
            isinstance(value, dict)
            and required <= value.keys() <= hints.keys()
            and all(fits(each, hints[name]) for name, each in value.items())
        )
    if origin in (typing.Required, typing.Annotated):
        return fits(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list) and all(fits(each, arguments[0]) for each in value)
    return isinstance(value, origin or kind)


async def test_a_request_has_the_sdk_s_type(bench, api):
    bench.use(
        "anthropic/m" if api == "anthropic" else "openai/m", api=api, effort="high", max_output_tokens=99
    )
    pictures, bench.images = (Image("image/png", "blob"),), {"blob": b"PNG"}
    bench.history += [
        UserMessage("See", pictures),
        AssistantMessage("From another model.", (Call("a", "t", {}), Call("b", "t", {}))),
        CallResult("a", "shown", images=pictures),
        CallResult("b", "no such file", failed=True),
    ]
    # OpenAI's own Chat Completions has no field for reasoning.
    await bench.step(Reply(REPLY.text, REPLY.calls) if api == "chat" else REPLY)
    await bench.step("ok")
    kind = pkgutil.resolve_name(PARAMS[api])
    assert fits(bench.body, kind)
    bench.sent[-1]["novel"] = 1
    assert not fits(bench.body, kind)


@pytest.fixture
def options(server):
    """Strict validation makes an SDK check every event against its types."""
    server.script(REPLY)
    with httpx2.Client(trust_env=False) as http:
        yield {"api_key": KEY, "http_client": http, "max_retries": 0, "_strict_response_validation": True}


def test_openai_reads_the_chat_stream(server, options):
    import openai

    client = openai.OpenAI(base_url=server.url, **options)
    with client.chat.completions.stream(model="m", messages=HELLO) as stream:
        completion = stream.get_final_completion()
    message = completion.choices[0].message
    assert (message.content, completion.usage.prompt_tokens) == (REPLY.text, 30)
    assert json.loads(message.tool_calls[0].function.arguments) == {"path": "a"}


def test_openai_reads_the_responses_stream(server, options):
    import openai

    client = openai.OpenAI(base_url=server.url, **options)
    with client.responses.stream(model="m", input=HELLO) as stream:
        response = stream.get_final_response()
    assert (response.output_text, response.usage.input_tokens) == (REPLY.text, 30)
    assert [item.type for item in response.output] == ["reasoning", "message", "function_call"]


def test_anthropic_reads_the_messages_stream(server, options):
    import anthropic

    client = anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), **options)
    with client.messages.stream(model="m", max_tokens=99, messages=HELLO) as stream:
        message = stream.get_final_message()
    thinking, text, use = message.content
    assert (thinking.signature, text.text, use.input) == ("signed-1", REPLY.text, {"path": "a"})
    assert (message.usage.input_tokens, message.usage.output_tokens) == (30, 7)
    headers = server.requests[0].headers
    assert (headers["anthropic-version"], headers["authorization"]) == (ANTHROPIC_VERSION, f"Bearer {KEY}")
