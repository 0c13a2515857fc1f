"""Fuzzes the parsing of model replies in the three wire formats, over a real socket."""

import asyncio
import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzz.inputs import damage, damaged, rounds, soup
from harness_server.providers.arguments import read_arguments
from harness_server.providers.conversation import ProviderError, UserMessage
from support import model_streams
from support.model_bench import Bench
from support.model_server import Call, ModelServer, Raw, Reply

# Some of these end a line in Unicode, though not in a stream of events.
words = soup(
    ["a", " ", "\n", "\r", '"', "\\", "é", "😀", "\u2028", "\x85", "\ufeff", "data: ", "[DONE]", "}"], 5
)
calls = st.builds(Call, st.sampled_from(["one", "two"]), st.fixed_dictionaries({"path": words}))
replies = st.builds(Reply, words.map("a{}".format), st.lists(calls, max_size=2), words, st.just((7, 3)))
FULL = Reply("Some text", [Call("one", {"path": "a"}), Call("two", {})], "A thought", (7, 3))


class RawModelServer:
    """A model that sends whatever bytes it is given."""

    def __init__(self, api, server, runner):
        self.api, self.bench, self._runner = api, Bench(server), runner
        self.bench.use(api=api, retries=0)

    def events(self, reply):
        events = getattr(model_streams, self.api)(reply, "m", 1, reply.usage)
        return [event for event in events if event is not model_streams.HOLD]

    def read(self, data, **options):
        """Returns the parsed reply, or None if it was rejected with a proper error."""
        bench = self.bench
        bench.history, bench.deltas = [UserMessage("Hello")], []
        bench.server.requests.clear()
        try:
            return self._runner.run(bench.step(Raw(data, **options)))
        except ProviderError as error:
            assert error.message.encode()
            return None

    def send_back(self):
        return self._runner.run(self.bench.step("More")).message.text


@pytest.fixture(scope="module", params=["chat", "responses", "anthropic"])
def line(request):
    with ModelServer() as server, asyncio.Runner() as runner:
        line = RawModelServer(request.param, server, runner)
        yield line
        runner.run(line.bench.providers.close())


def framed(events, ending="\n", escaped=False):
    texts = (each if each == "[DONE]" else json.dumps(each, ensure_ascii=escaped) for each in events)
    return "".join(f"data: {text}{ending}{ending}" for text in texts).encode()


def summary(reply):
    return reply.message.text, [(each.tool, each.arguments) for each in reply.message.calls]


def meant(reply):
    return reply.text, [(each.tool, each.arguments) for each in reply.calls]


@rounds(10)
@given(replies, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from([b"", b"\xef\xbb\xbf"]), st.data())
def test_any_split_of_the_bytes_gives_the_same_reply(line, reply, ending, mark, data):
    stream = mark + framed(line.events(reply), ending)
    # The risky split points: inside a character, and between line endings.
    delicate = [at for at, byte in enumerate(stream) if not 32 <= byte < 127]
    cuts = data.draw(st.lists(st.sampled_from(delicate) | st.integers(0, len(stream)), min_size=1))
    for some in (cuts, delicate):
        found = line.read(stream, cuts=tuple(some))
        assert (summary(found), found.thinking) == (meant(reply), reply.thinking)
        assert (found.usage.input_tokens, found.usage.output_tokens) == reply.usage
        assert "".join(text for kind, text in line.bench.deltas if kind == "text") == reply.text


@rounds(12)
@given(st.data(), st.booleans())
def test_a_stream_that_ends_early_never_passes_for_a_shorter_reply(line, data, drop):
    stream = framed(line.events(FULL))
    found = line.read(stream[: data.draw(st.sampled_from(range(len(stream))))], drop=drop)
    assert found is None or summary(found) == meant(FULL)


def assert_refused_or_usable(line, stream):
    if found := line.read(stream):
        assert msgspec.json.decode(msgspec.json.encode(found), type=type(found)) == found
        assert line.send_back() == "More"


@rounds(20)
@given(damage, st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=2))
def test_damaged_or_repeated_events_give_an_error_or_a_reply_that_can_be_sent_back(line, changes, repeats):
    events = line.events(FULL)
    for source, target in repeats:
        events.insert(target, json.loads(json.dumps(events[source % len(events)])))
    assert_refused_or_usable(line, framed(damaged(events, changes), escaped=True))


@rounds(8)
@given(
    st.data(),
    st.binary(max_size=4)
    | soup(["\n", "\r", "data:", "event: error", "retry: x", ":", "{"], 4).map(str.encode),
)
def test_damaged_bytes_give_an_error_or_a_usable_reply(line, data, junk):
    stream = framed(line.events(FULL))
    at = data.draw(st.sampled_from(range(len(stream))))
    assert_refused_or_usable(line, stream[:at] + junk + stream[at + data.draw(st.integers(0, 9)) :])


@rounds(40)
@given(soup([*'{}[]":,-\0\ud800', '"a"', "1e", "9" * 19, "NaN", "\\ud800"], 15))
def test_whatever_arguments_come_out_can_be_stored(text):
    for candidate in (text, f'{{"a": {text}}}', f'{{"a": "{text}"}}'):
        result = list(read_arguments(candidate))
        assert msgspec.json.decode(msgspec.json.encode(result)) == result
