from harness_server.processes.network import mirrors

FILES = {
    ".npmrc": "; registry=https://old.test\nhttps-proxy=http://proxy.test\n@a:registry=https://me:pw@npm.test/\r\n",
    ".cargo/config.toml": '[source.ours]\nregistry = "sparse+https://cargo.test:8443/index/"',
    ".m2/settings.xml": "<!--\n<url>http://sample.test</url>\n--><url>http://localhost:8081/m2</url>",
    "project/.git/config": '[remote "origin"]\n\turl = https://git.test/a.git',
    "project/pip.conf": "index-url = https://written-by-a-command.test",
}


def test_the_users_settings_count_and_what_a_command_can_write_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(mirrors, "_SYSTEM_FILES", ())
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    env = {
        "GOPROXY": "https://go.test,http://[bad,direct",
        "DATABASE_URL": "https://db.test",
        "PIP_CONFIG_FILE": str(tmp_path / "project/pip.conf"),
    }
    assert mirrors.configured(tmp_path, tmp_path / "project", env) == {
        ("npm.test", 443),
        ("cargo.test", 8443),
        ("localhost", 8081),
        ("git.test", 443),
        ("go.test", 443),
    }
