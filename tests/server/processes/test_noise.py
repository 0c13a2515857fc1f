from harness_server.processes.sandbox import toolchain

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
    jail.put("build", "cat printed")
    assert await jail.run("sh build | tail -n 20; printenv NO_COLOR || true") == THEIRS
    assert await jail.run("cat printed; sh -c ./missing 2>/dev/null || true") == OURS + THEIRS


def test_npm_is_given_a_variable_that_it_does_not_warn_of_if_its_node_gyp_reads_that(tmp_path):
    source = tmp_path / "node_modules/node-gyp/lib/node-gyp.js"
    source.parent.mkdir(parents=True)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/npm").touch(0o755)
    for prefix in ("npm_config_", "npm_package_config_node_gyp_"):
        source.write_text(f"const prefix = /^{prefix}/i")
        assert toolchain._devdir_variable({"PATH": f"{tmp_path}/bin"}) == f"{prefix}devdir"
