OURS = """\
(node:49) [UNDICI-EHPA] Warning: EnvHttpProxyAgent is experimental, expect them to change at any time.
(Use `node --trace-warnings ...` to show where the warning was created)
npm warn Unknown env config "devdir". This will stop working in the next major version of npm.
warning Cannot find a suitable global folder. Tried these: "/usr/local"
"""
THEIRS = """\
(node:49) Warning: a leak
(Use `node --trace-warnings ...` to show where the warning was created)
npm warn Unknown env config "mine". This will stop working in the next major version of npm.
"""


async def test_only_the_warnings_that_the_sandbox_causes_are_removed(jail):
    jail.put("printed", OURS + THEIRS)
    assert await jail.run("cat printed; printenv NO_COLOR || true") == THEIRS
