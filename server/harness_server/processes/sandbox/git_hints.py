"""Explains the git failures that the sandbox causes, each with the narrowest way out."""

import re

_ALONE = "run that one git command with sandbox: false, which asks the user."
# Git may report success in spite of these.
_ANY_STATUS = (
    (
        r"unable to (unlink|create file|unlink old) .*: (Read-only file system|Device or resource busy)",
        "Git could not change a file that the sandbox protects, and stopped halfway. Check `git status`, and "
        f"go back to where you were. Then {_ALONE}",
    ),
    (
        r"could not (write|lock) config file \S*\.git/\S*config|lock config file .*: Read-only file",
        "The sandbox keeps git's config read-only. For one command, use `git -c NAME=VALUE`, or a URL in "
        f"place of a remote. If the setting must last, {_ALONE}",
    ),
)
_FAILED = (
    (
        r"packed-refs\.lock': Read-only file",
        f"The sandbox cannot delete this repository's branches, tags or last stash. To do that, {_ALONE}",
    ),
    (
        r"\.git/hooks\S*: Read-only file|Read-only file system: \S*\.git/hooks",
        "The sandbox keeps git's hooks read-only. To install one, run that one command with sandbox: false, "
        "which asks the user.",
    ),
    (
        r"destination path '\.' already exists",
        "While commands run, the sandbox keeps .git and .harness in the project, so git never finds it "
        f"empty. Clone into a subfolder, or {_ALONE}",
    ),
    (
        r"failed to sign the data|Couldn't load public key|Couldn't get agent socket",
        f"The sandbox hides the user's signing keys. To sign, {_ALONE}",
    ),
    (
        r"\bssh: (Could not resolve|connect to)|Host key verification failed|Permission denied \(publickey",
        "The sandbox hides the user's SSH keys, and SSH cannot use its proxy. Fetch a public repository from "
        f"its https:// URL. Otherwise {_ALONE}",
    ),
    (
        r"could not read (Username|Password) for|fatal: Authentication failed for",
        f"The sandbox hides the user's git credentials. To sign in, {_ALONE}",
    ),
)


def git_hint(output: str, failed: bool) -> str | None:
    known = (*_ANY_STATUS, *_FAILED) if failed else _ANY_STATUS
    return next((hint for pattern, hint in known if re.search(pattern, output)), None)
