import json
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.tracing import BROKEN, GOAL, eventful


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.got.append((self.path, self.headers, body))
        self.send_response(self.server.status)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.got, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def decoded(body):
    return list(ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans)


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


async def test_a_receiver_gets_the_trace_and_content_only_on_request(box, receiver):
    session = await eventful(box)
    assert "Sent 15 spans" in box.cli("trace", session.id, "--otlp", receiver.url).stderr
    ((path, _, body),) = receiver.got
    assert path == "/v1/traces"
    for private in (GOAL, "no state", "state.txt", "It is fixed", str(box.project)):
        assert private.encode() not in body
    turn, *inside, compaction = spans = decoded(body)
    assert turn.name == "invoke_agent harness"
    assert {(span.trace_id, span.parent_span_id) for span in inside} == {(turn.trace_id, turn.span_id)}
    assert len({span.span_id for span in spans}) == len(spans)
    assert (compaction.name, compaction.parent_span_id) == ("chat m", b"")
    step, event = [span for span in inside if span.name == "chat m"][-1], session.all("assistant_message")[-1]
    assert step.end_time_unix_nano // 1000 == round(datetime.fromisoformat(event["time"]).timestamp() * 1e6)
    assert step.kind == step.SPAN_KIND_CLIENT
    assert attributes(step) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "test",
        "gen_ai.request.model": "m",
        "gen_ai.conversation.id": session.id,
        "gen_ai.usage.input_tokens": 2000,
        "gen_ai.usage.output_tokens": 20,
        "gen_ai.usage.cache_read.input_tokens": 1500,
        "gen_ai.usage.cache_write.input_tokens": 0,
        "harness.cost": event["cost"],
        "harness.kind": "step",
        "harness.seq": event["seq"],
        "harness.step": 5,
    }
    failed = [span.name for span in spans if span.status.code == span.status.STATUS_CODE_ERROR]
    assert failed == ["retry", "execute_tool shell", "check tests"]

    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_EXPORTER_OTLP_HEADERS": "x-key=abc"}
    box.cli("trace", "--otlp", "--content", env=env)
    _, headers, body = receiver.got[1]
    assert headers["x-key"] == "abc"
    again = decoded(body)
    assert [(s.trace_id, s.span_id) for s in again] == [(s.trace_id, s.span_id) for s in spans]
    assert json.loads(attributes(again[0])["gen_ai.input.messages"])[0]["parts"][0]["content"] == GOAL
    shell = attributes(next(span for span in again if span.name == "execute_tool shell"))
    assert json.loads(shell["gen_ai.tool.call.arguments"]) == {"command": BROKEN}
    assert "ValueError: no state" in shell["gen_ai.tool.call.result"]


async def test_a_refusal_and_a_missing_extra_are_explained(box, receiver, tmp_path):
    await (await box.session("hi")).turn()
    receiver.status = 401
    said = box.cli("trace", "--otlp", receiver.url, status=1).stderr
    assert "took 0 of 2 spans" in said
    assert "401" in said
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['opentelemetry.sdk'] = None")
    said = box.cli("trace", "--otlp", receiver.url, env={"PYTHONPATH": str(tmp_path)}, status=1).stderr
    assert "`otel` extra" in said
