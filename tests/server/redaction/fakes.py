"""Builds fake keys at run time, so that the repository contains nothing that looks like a real one."""

import random
import string

from harness_server.redaction import Redactor


def noise(length, alphabet=string.ascii_letters + string.digits, seed=0):
    return "".join(random.Random(length + seed).choices(alphabet, k=length))


def marker(edge, kind="RSA "):
    return f"-----{edge} {kind}PRIVATE" + " KEY-----"


KEYS = {
    "anthropic-key": "sk-ant-" + "api03-" + noise(93),
    "openai-key": "sk-proj-" + noise(60) + "_" + noise(61),
    "openrouter-key": "sk-or-" + "v1-" + noise(64, "0123456789abcdef"),
    "google-key": "AIza" + noise(35),
    "github-token": "ghp_" + noise(36),
    "gitlab-token": "glpat-" + noise(20),
    "slack-token": "xoxb-" + "1234567890-" + noise(24),
    "stripe-key": "sk_live_" + noise(25),
    "aws-key-id": "AKIA" + noise(16, string.ascii_uppercase),
    "npm-token": "npm_" + noise(37),
    "pypi-token": "pypi-" + "AgEI" + noise(150),
    "huggingface-token": "hf_" + noise(34),
    "jwt": ".".join(["eyJ" + noise(17), "eyJ" + noise(70), noise(43)]),
}
KEY = KEYS["github-token"]
HIDDEN_KEY = "[REDACTED:github-token]"
VALUE = noise(11) + " é/" + noise(12)
HIDDEN_VALUE = "[REDACTED:DEPLOY_TOKEN]"
BODY = [noise(64, seed=seed) for seed in range(1, 9)] + [noise(7) + "="]
HIDDEN_BODY = "[REDACTED:private-key]"
PEM = "\n".join([marker("BEGIN"), *BODY, marker("END")]) + "\n"
REDACTOR = Redactor({"DEPLOY_TOKEN": VALUE})


def leaks(text, *secrets):
    """Whether any eight characters in a row of a secret are in the text."""
    return any(secret[at : at + 8] in text for secret in secrets for at in range(len(secret) - 7))
