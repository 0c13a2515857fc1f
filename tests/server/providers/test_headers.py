"""What a gateway needs: headers of its own, and a query string."""

import pytest

from harness_server.providers import catalog
from harness_server.providers.headers import masked_url
from support.model_bench import KEY
from support.model_server import Fail, ModelServer

SECRET = "pass-for-the-gateway"


async def test_every_request_has_the_headers_and_the_query(bench, server):
    headers = {"X-Team": "tide", "X-Who": "${WHO:-nobody}", "Authorization": "Basic ${PASS}"}
    bench.env = {"PASS": SECRET}
    for api in ("chat", "responses", "anthropic"):
        bench.use(api=api, base_url=f"{server.url}/?version=1&to=a/", headers=headers)
        await bench.step("ok")
    assert len(server.requests) == 3
    assert {"/v1/models", "/props"} <= set(server.lookups)
    for query, sent in server.heads:
        assert query in ("version=1&to=a/", "version=1&to=a/&limit=1000")
        assert [sent.get_all(name) for name in headers] == [["tide"], ["nobody"], [f"Basic {SECRET}"]]


@pytest.mark.parametrize(
    ("headers", "words"),
    [
        ({"X-Pass": "${UNSET}"}, "needs ${UNSET}, which is not set"),
        ({"X-Pass": "${PASS}\nmore"}, "not one line of plain ASCII"),
        ({"X Pass": "${PASS}"}, "not one line of plain ASCII"),
    ],
)
async def test_a_header_that_cannot_be_sent_is_named_but_not_quoted(bench, headers, words):
    bench.env = {"PASS": SECRET}
    bench.use(headers=headers)
    error = await bench.failure()
    assert error.kind == "no_credentials"
    assert words in error.message
    assert SECRET not in error.message


async def test_secrets_go_into_no_error_and_after_no_redirect(bench, server):
    bench.env = {"PASS": SECRET}
    headers = {"X-Team": "tide", "X-Other": "${PASS}", "X-Auth": "Bearer written-out"}
    bench.use(base_url=f"{server.url}?code=in-the-query", headers=headers)
    error = await bench.failure(Fail(400, f"tide sent {SECRET}, written-out, in-the-query and {KEY}"))
    assert "tide sent [key], [key], [key] and [key]" in error.message
    with ModelServer() as elsewhere:
        await bench.failure(Fail(307, headers={"location": f"{elsewhere.url}/chat/completions"}))
        assert not elsewhere.heads


def test_a_header_s_variables_are_withheld_like_keys(bench):
    bench.use(headers={"X-Who": "${USER}", "X-Pass": "${PASS:-none}"})
    assert catalog.key_variables(bench.settings) & {"USER", "PASS"} == {"PASS"}


def test_an_address_is_shown_without_its_password_and_keys():
    url = "https://me:p@ss@host:8/v1?api-version=2025-04-01-preview&code=abcdefgh%3D&tenant=7"
    assert (
        masked_url(url)
        == "https://me:[hidden]@host:8/v1?api-version=2025-04-01-preview&code=[hidden]&tenant=7"
    )
    assert masked_url("http://127.0.0.1:8080/v1") == "http://127.0.0.1:8080/v1"
