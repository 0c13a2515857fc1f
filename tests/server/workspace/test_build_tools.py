from harness_server.workspace.build_tools import describe
from support.repos import write


def test_a_package_in_a_monorepo(tmp_path):
    files = {
        "yarn.lock": "",
        "Cargo.toml": "",
        "gradlew": "",
        "Makefile": "X := 1\n.PHONY: test\ntest: build\n\techo a: b\nbuild:\n",
        "web/package.json": '\ufeff{"scripts": {"dev": "", "test:e2e": ""}}',
        "bin/make": "",
    }
    write(tmp_path, files)
    (tmp_path / "bin/make").chmod(0o755)
    assert describe(tmp_path / "web", tmp_path, f"{tmp_path}/bin", lambda path: path.suffix != ".toml") == [
        "yarn (../yarn.lock; scripts: dev, test:e2e; not on PATH)",
        "./gradlew (../gradlew)",
        "make (../Makefile; targets: test, build)",
    ]


def test_a_broken_manifest_still_names_its_tool(tmp_path):
    write(tmp_path, {"package.json": '{"scripts": ['})
    assert describe(tmp_path, tmp_path, "", lambda path: True) == ["npm (package.json; not on PATH)"]
