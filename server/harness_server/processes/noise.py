"""Removes the warnings that tools print only because of how the sandbox sets them up.

These are the ones that no variable prevents without breaking another version of the tool.
"""

import re

from harness_server.common.regex import lazy_regex

_WARNINGS = (
    # Node 22, at NODE_USE_ENV_PROXY. Before 20.11, Node refuses to start with --disable-warning.
    r"\(node:\d+\) \[UNDICI-EHPA\] Warning: EnvHttpProxyAgent is experimental, expect them to change at any"
    r" time\.(?:\n\(Use `node --trace-warnings \.\.\.` to show where the warning was created\))?",
    # npm 11, at the variables that move an older node-gyp's and pnpm's caches where there are no overlays.
    r'npm warn Unknown env config "(?:devdir|store-dir)"\. This will stop working in the next major version'
    r" of npm\.(?: See `npm help npmrc` for supported config options\.)?",
    # Yarn 1, which sees only a loopback interface and a read-only home. Yarn 2 refuses unknown variables.
    r"warning You don't appear to have an internet connection\. Try the --offline flag to use the cache for"
    r" registry queries\.",
    r'warning Cannot find a suitable global folder\. Tried these: "[^"\n]*"',
)
_LINE = lazy_regex(rf"^(?:{'|'.join(_WARNINGS)})\n", re.MULTILINE)


def strip(text: str) -> str:
    # Most output has no warning, and this test is many times faster than the pattern.
    return _LINE.sub("", text) if "warn" in text or "Warning" in text else text
