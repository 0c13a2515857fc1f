"""Lists what the sandbox hides by default: the user's credentials, and sockets that lead outside."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

# Credential files and folders, relative to the user's home.
KEYS = (
    *(".ssh", ".gnupg", ".password-store", ".local/share/keyrings", ".pki", "Library/Keychains"),
    *(".netrc", ".git-credentials", ".config/git/credentials", ".cache/git/credential"),
    *(".config/gh", ".config/hub", ".config/glab-cli", ".config/op", ".config/sops", ".config/rclone"),
    *(".aws", ".azure", ".config/gcloud", ".oci", ".kube", ".docker", ".config/containers/auth.json"),
    *(".vault-token", ".terraform.d/credentials.tfrc.json", ".s3cfg", ".pgpass", ".my.cnf", ".Xauthority"),
    *(".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials"),
    *(".cache/huggingface/token", ".cache/huggingface/stored_tokens", ".huggingface/token"),
    *(".m2/settings-security.xml", ".gradle/daemon", ".local/share/uv/credentials"),
    *(".config/pypoetry/auth.toml", ".config/pnpm/auth.ini", ".pub-cache/credentials.json"),
    *(".config/github-copilot", ".claude.json", ".claude/.credentials.json"),
    *(".codex/auth.json", ".gemini/oauth_creds.json", ".pi/agent/auth.json"),
    *(".local/share/opencode/auth.json", ".harness/state"),
    *(".mozilla", ".config/google-chrome", ".config/chromium", "Library/Cookies"),
    *("Library/Application Support/Google/Chrome", "Library/Application Support/Firefox"),
)
# Root reads these as their owner, with no capability.
_SYSTEM_KEYS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private")
# Variables that relocate credentials, each with the file's name inside the path that it gives.
_OVERRIDES = {
    "GNUPGHOME": "",
    "GH_CONFIG_DIR": "",
    "DOCKER_CONFIG": "",
    "NETRC": "",
    "KUBECONFIG": "",
    "XAUTHORITY": "",
    "SSH_AUTH_SOCK": "",
    "AWS_SHARED_CREDENTIALS_FILE": "",
    "GOOGLE_APPLICATION_CREDENTIALS": "",
    "HF_TOKEN_PATH": "",
    "CODEX_HOME": "auth.json",
    "CLAUDE_CONFIG_DIR": ".credentials.json",
}
# Variables that relocate a folder of the home, with all the credentials in it.
_FOLDERS = {
    "XDG_CONFIG_HOME": ".config/",
    "XDG_DATA_HOME": ".local/share/",
    "XDG_CACHE_HOME": ".cache/",
    "HF_HOME": ".cache/huggingface/",
    "CARGO_HOME": ".cargo/",
    "GRADLE_USER_HOME": ".gradle/",
}


def keys(user_home: Path, env: Mapping[str, str]) -> Iterator[str]:
    """Yields every path where the user's credentials may be. Most of them do not exist."""
    yield from _SYSTEM_KEYS
    yield from (f"{user_home}/{name}" for name in KEYS)
    for variable, usual in _FOLDERS.items():
        if os.path.isabs(folder := env.get(variable, "")):
            yield from (f"{folder}/{name.removeprefix(usual)}" for name in KEYS if name.startswith(usual))
    for variable, name in _OVERRIDES.items():
        for path in filter(os.path.isabs, env.get(variable, "").split(os.pathsep)):
            yield os.path.join(path, name) if name else path


def sockets() -> set[str]:
    """Returns the paths of all bound Unix sockets, to hide: a read-only mount still allows connecting."""
    with suppress(OSError), open("/proc/net/unix", "rb") as table:
        # The path is a line's last column, and the only one with a slash. An abstract name starts with @.
        return set(map(os.fsdecode, re.findall(rb"(?m)^[^/@\n]* (/.*)", table.read())))
    return set()
