import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_server.redaction import Redactor
from harness_server.redaction.stream import MAX_SECRET_LENGTH
from server.redaction.fakes import (
    BODY,
    HIDDEN_BODY,
    HIDDEN_KEY,
    KEY,
    KEYS,
    PEM,
    REDACTOR,
    VALUE,
    leaks,
    marker,
    noise,
)


@pytest.mark.parametrize("name", KEYS)
@pytest.mark.parametrize("frame", ["{}", 'a = "{}".', r"one\n{}\n", "?next=a%3D{}&b"])
def test_a_known_key_format_is_hidden(name, frame):
    assert REDACTOR.redact(frame.format(KEYS[name])) == frame.format(f"[REDACTED:{name}]")


@pytest.mark.parametrize(
    ("frame", "secret", "name"),
    [
        ("postgres://app:{}@db:5432/x", "p@ss:w0rd", "url-password"),
        ("redis://:{}@cache", "swordfish", "url-password"),
        ("aws_secret_access_key = {}", noise(40), "aws-secret-key"),
        ('"SecretAccessKey": "{}",', noise(40), "aws-secret-key"),
        ("https://hooks.slack.com/services/{}", f"T0123ABCD/B0123ABCD/{noise(24)}", "slack-webhook"),
    ],
)
def test_a_secret_is_recognised_by_its_label(frame, secret, name):
    assert REDACTOR.redact(frame.format(secret)) == frame.format(f"[REDACTED:{name}]")


@pytest.mark.parametrize(
    "text",
    [
        "task-" + noise(40),
        "sha512-" + noise(30) + "AIza" + noise(52),
        "ghp_" + "x" * 36,
        "npm_config_registry hf_hub_download sk-ant-your-key",
        "https://user:password@host https://u:${PASS}@host postgres://postgres:postgres@db",
        "http://localhost:8000/a@b ssh://git@host:22",
        f'START = "{marker("BEGIN")}"\nSUM = "{noise(64, "0123456789abcdef")}"\nEND = "{marker("END")}"\n',
        PEM.replace("RSA PRIVATE", "PUBLIC"),
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert REDACTOR.redact(text) == text


@pytest.mark.parametrize(
    ("name", "value", "hidden"),
    [
        ("MY_API_KEY", noise(12), True),
        ("PGPASSWORD", "correct-horse-battery", True),
        ("npm_config__authToken", noise(12), True),
        ("AWS_SECRET_ACCESS_KEY", "/" + noise(39), True),
        ("DB_PASSWORD", "hunter2", True),
        ("AUTH_HEADER", f"Bearer {noise(12)}", True),
        ("CLOUD_CREDENTIALS", json.dumps({"id": noise(12)}), True),
        ("LISTED", noise(12), True),
        ("UNLISTED", noise(12), False),
        ("MONKEY", noise(12), False),
        ("TOKENIZERS_CACHE", noise(12), False),
        ("A_TOKEN", "a1b2", False),
        ("MAX_TOKENS", "10000000", False),
        ("DB_PASSWORD", "postgres", False),
        ("SSH_KEY", "/home/me/.ssh/id_ed25519", False),
        ("TOKEN_URL", "https://example.com/oauth2", False),
    ],
)
def test_which_variables_are_secret(name, value, hidden):
    redactor = Redactor({name: value}, variables=["LISTED"])
    assert redactor.redact(f"<{value}>") == (f"<[REDACTED:{name}]>" if hidden else f"<{value}>")


def test_given_values_and_the_password_of_a_url_are_hidden_anywhere():
    redactor = Redactor({"DATABASE_URL": "mysql://app:s3cr%21t-99@db/x"}, values=["", "none", "daemon-token"])
    assert redactor.redact("none daemon-token s3cr!t-99") == "none [REDACTED:secret] [REDACTED:DATABASE_URL]"


@pytest.mark.parametrize(
    "lay_out",
    [
        str,
        json.dumps,
        lambda pem: pem.replace("\n", "\r\n"),
        lambda pem: pem.replace("\n", " "),
        lambda pem: "".join(f"a/id.pem:{n}:{line}\n" for n, line in enumerate(pem.splitlines())),
        lambda pem: "".join(f'    "{line}\\n" +\n' for line in pem.splitlines()),
    ],
)
def test_a_private_key_is_hidden_however_it_is_laid_out(lay_out):
    hidden = "\n".join([marker("BEGIN"), *[HIDDEN_BODY] * len(BODY), marker("END")]) + "\n"
    assert REDACTOR.redact(lay_out(PEM)) == lay_out(hidden)


def test_a_private_key_that_is_cut_short_hides_nothing_after_it():
    rest = "\nword" * 100 + "\n" + noise(64)
    text = REDACTOR.redact(PEM[:190] + rest)
    assert text.endswith(rest)
    assert not leaks(text, *BODY)


def test_the_users_patterns_match_within_a_line_and_spare_placeholders():
    redactor = Redactor({}, patterns=[r"^id\s+\d+", "[A-Z]{5,}", "z*"])
    assert redactor.redact(f"id 12\nid\n3 {KEY}") == f"[REDACTED:pattern]\nid\n3 {HIDDEN_KEY}"


def test_a_diff_hides_what_was_in_the_file_and_shows_what_the_model_wrote():
    diff = "--- a/f\n+++ b/f\n@@ -1,2 +1,3 @@\n a={0}\n-b={1} # old\n+b={1} # new\n+c={2}\n"
    hidden = diff.format("[REDACTED:jwt]", HIDDEN_KEY, KEYS["npm-token"])
    assert REDACTOR.redact_diff(diff.format(KEYS["jwt"], KEY, KEYS["npm-token"])) == hidden
    assert REDACTOR.redact_diff(hidden) == hidden


def test_a_hunk_that_starts_inside_a_private_key_hides_it():
    diff = f"@@ -8,3 +8,4 @@ {BODY[-3]}\n {BODY[-2]}\n {BODY[-1]}\n {marker('END')}\n+more\n"
    assert not leaks(REDACTOR.redact_diff(diff), *BODY)


PARTS = [
    *(KEY, KEYS["jwt"], KEYS["aws-key-id"], KEY[:20], VALUE, VALUE[:9], HIDDEN_KEY),
    *(PEM, json.dumps(PEM), marker("BEGIN"), marker("END"), BODY[0], "word " * 59),
    *(
        "a://u:",
        "hunter2",
        "@",
        "aws_secret_access_key=",
        noise(40),
        "123-45",
        "s",
        "\\n",
        " ",
        "\n",
        "\r",
        "é",
    ),
]


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.sampled_from(PARTS), max_size=12).map("".join),
    st.lists(st.integers(1, 90), min_size=1, max_size=5),
    st.sampled_from([(), (r"\b\d{3}-\d\d",)]),
)
def test_a_stream_gives_the_same_text_wherever_it_is_divided(text, sizes, patterns):
    redactor = Redactor({"DEPLOY_TOKEN": VALUE}, patterns=patterns)
    stream, streamed, rest = redactor.stream(), "", text
    while rest:
        for size in sizes:
            streamed += stream.feed(rest[:size])
            rest = rest[size:]
    whole = redactor.redact(text)
    assert streamed + stream.feed("", final=True) == whole
    assert redactor.redact(whole) == whole
    assert whole.count("\n") == text.count("\n")


@pytest.mark.parametrize("unit", ["x", "sk-", "eyJ.", "://a:", marker("BEGIN"), VALUE[:9]])
@pytest.mark.parametrize("patterns", [(), (r"\d{9}",)])
def test_little_of_an_endless_line_is_held_back(unit, patterns):
    text = unit * (100_000 // len(unit))
    passed = Redactor({"A_KEY": VALUE}, patterns=patterns).stream().feed(text)
    # Each of three stages may hold back its maximum.
    assert len(text) - len(passed) <= 3 * MAX_SECRET_LENGTH


@pytest.mark.parametrize("text", ["....", "Continue? [y/N] ", "\r 45%|###", "Running tests", "-----"])
def test_an_unfinished_line_is_passed_on(text):
    assert REDACTOR.stream().feed(text) == text
