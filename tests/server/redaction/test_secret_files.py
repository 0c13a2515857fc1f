"""The values in a project's secret files, learnt from real files and hidden in real commands' output."""

import base64
import errno
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from harness_server.permissions import paths
from harness_server.processes.capture import Capture
from harness_server.processes.jobs import ShellManager
from harness_server.processes.reaper import Reaper
from harness_server.project_secrets import ProjectSecrets, finding
from harness_server.redaction import Redactor
from harness_server.workspace import folder_index
from server.redaction.fakes import BODY, PEM, leaks, marker, noise
from support.tool_caller import ToolCaller

A, B = noise(24), noise(24, seed=1)
GIT = "git -c user.name=A -c user.email=a@example.com"


class Project(ToolCaller):
    def start(self):
        """Creates a fresh redactor, as a restarted daemon would."""
        files = ProjectSecrets(self.folder, self.folder.parent / "fingerprints")
        self.redactor = Redactor({}, files=[files])

    def context(self):
        self.redactor.refresh()
        return replace(super().context(), redactor=self.redactor)

    def redact(self, text):
        return self.context().redactor.redact(text)

    async def run(self, command):
        """Runs a command and returns its output, after the second redaction that every tool result gets."""
        return self.redactor.redact(await self.text("shell", command=command))


@pytest.fixture
async def project(tmp_path):
    reaper = Reaper()
    project = Project(tmp_path / "project", ShellManager(reaper, tmp_path / "spill"))
    project.folder.mkdir()
    project.start()
    yield project
    await project.shells.stop_jobs()
    reaper.close()


@pytest.mark.parametrize(
    ("name", "frame", "secret"),
    [
        (".env", "PAYMENT_API_KEY={}\n", A),
        (".env", "PAYMENT_API_KEY={}\n", "pk-live-4242-4242"),
        (".env.local", "export DB_PASSWORD='{}' # mine\r\nX=1\r\n", "p@ss #w0rd"),
        ("api/prod.env", '\ufeffDB_PASSWORD = "{}"', "hunter2"),
        (".env", "DB_PASSWORD={} # note\n", "swordfish"),
        (".env", "WALLET_PASSPHRASE={}\n", "correct horse battery staple"),
        (".env", "# OLD_TOKEN={}\n", "tok-2023-abcd"),
        (".env", "# from the dashboard: {}\n", A),
        (".env", 'BROKEN="no end\nSMTP_PASS={}\n', "mail-me-42"),
        (".env", "STRIPE={}\n", A),
        (".env", "TWILIO={}\n", noise(32, "0123456789abcdef")),
        (".env", "LICENCE={}\n", "A1B2-C3D4-E5F6"),
        (".env", "DATABASE_URL=postgres://app:{}@db/app\n", "secretpass1"),
        (".env", "SENTRY_DSN=https://{}@errors.example.com/7\n", A),
        (".env", "HOOK=https://chat.example.com/api/{}/send\n", A),
        (".env", "FEED=https://example.com/feed?page=2&token={}&x=1\n", "let-me-in-7"),
        (".env", "CONN=Server=db;User Id=sa;Password={};Pooling=true\n", "Winter2024!"),
        (".env", 'SIGNING_KEY="first-line-0001\n{}\n"\n', "second-line-0002"),
        (".envrc", "use nix\nexport API_TOKEN={}\n", "abc-def-123"),
        (".npmrc", "//registry.example.com/:_authToken={}\n", "0000-1111-aaaa"),
        (".netrc", "machine example.com login me password {} account x\n", "opensesame"),
        (".pgpass", "db:5432:app:me:{}\n", "opensesame"),
        (".pypirc", "[pypi]\nusername: me\npassword: {}\n", "opensesame"),
        (".git-credentials", "https://me:{}@example.com\n", "opensesame"),
        (".aws/credentials", "[default]\naws_session_token = {}\n", A),
        ("credentials.json", '{{"web":{{"client_secret":"{}","port":80}}}}', "open sesame 1"),
        ("secrets.json", '{{"api_keys": [\n"{}"\n]}}', "first-key-001"),
        ("config/secrets.yml", "prod:\n  token: |\n    {}\n", "block-value-01"),
        ("secrets.yaml", "bad: [\nwifi_password: {}\n", "opensesame"),
        (".streamlit/secrets.toml", "[db]\npassword = '{}'\n", "opensesame"),
        *(
            (name, "API_KEY={}\n", A)
            for name in (".dev.vars", ".flaskenv", ".env-prod", ".env~", "env.local")
        ),
        ("infra/prod.tfvars", 'db_password = "{}"\n', "Winter2024!"),
        ("local.settings.json", '{{"Values": {{"Storage": "{}"}}}}', A),
        ("k8s/secret.yaml", "stringData:\n  token: {}\n", A),
        ("config/secrets.prod.yaml", "token: {}\n", A),
        (".env", "BASIC_AUTH={}\n", "admin:hunter2"),
        ("config/master.key", "{}", noise(32, "0123456789abcdef")),
    ],
)
def test_a_value_is_hidden_in_its_file_and_on_its_own(project, name, frame, secret):
    project.put(name, frame.format(secret))
    assert not leaks(project.redact(frame.format(secret)), secret)
    assert project.redact(f"got <{secret}>").startswith("got <[REDACTED:")
    assert project.redact(f"got <{secret}>").endswith("]>")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_value_is_named_and_hidden_as_programs_print_it(project, encoding):
    project.put(".env", 'DB_PASSWORD="a\\"b/c 123"\r\n'.encode(encoding))
    for text in ('a"b/c 123', 'a\\"b/c 123', "a%22b%2Fc%20123"):
        assert project.redact(text) == "[REDACTED:DB_PASSWORD]"


def test_ordinary_values_stay_legible(project):
    text = """\
DEBUG=true
HOST=localhost
PORT=5432
APP_NAME="Harbour Master 2"
NODE_ENV=production
DATA_DIR=/var/lib/app/v2
SSL_KEY=./certs/server.key
API_URL=https://api.example.com/oauth2/v1?page=10
DB_HOST=db-1.c9akciq32.eu-west-1.example.com
MODEL=claude-3-5-sonnet-20241022
IMAGE=python:3.11-slim
BUCKET=my-app-uploads-2024
ADMIN=first.last@example.com
MAX_TOKENS=100000
AUTH_ENABLED=false
JWT_ALGORITHM=HS256
TOKEN_PREFIX=app_v2_tok
SORT_KEY=created_at
PARTITION_KEY=order_id_v2
MAPS_API_KEY=your-api-key-here
GIT_SHA=8c181e62825b81253e0822112d8816b443b94fbb
API_TOKEN=${OTHER_TOKEN}
EMPTY_SECRET=
DATABASE_URL=postgres://postgres:postgres@localhost:5432/app
"""
    project.put(".env", text)
    project.put("ca.pem", PEM.replace("RSA PRIVATE KEY", "CERTIFICATE"))
    project.put(".env.example", f"API_KEY={A}\n")
    project.put("node_modules/x/.env", f"API_KEY={B}\n")
    assert project.redact(text + A + B + BODY[0]) == text + A + B + BODY[0]


def test_the_ids_of_resources_stay_legible(project):
    text = 'image = "ami-0c55b159cbfafe1f0"\nsubnets = ["subnet-0a1b2c3d4e5f6a7b8"]\n'
    project.put("terraform.tfvars", text)
    assert project.redact(text) == text


def test_a_password_that_is_also_a_name_is_hidden_only_after_its_own_name(project):
    project.put(".env", "DB_USER=wordpress\nDB_PASSWORD=wordpress\n")
    assert project.redact("image: wordpress:6 DB_PASSWORD=wordpress") == (
        "image: wordpress:6 DB_PASSWORD=[REDACTED:DB_PASSWORD]"
    )


@pytest.mark.parametrize("shorten", ["cut -c1-28", "tail -c 14", "fold -w 20", "sed 's/.\\{10\\}$/...&/'"])
async def test_a_part_of_a_value_is_hidden(project, shorten):
    project.put(".env", f"API_KEY={A}\n")
    text = await project.run(f"grep -rh --include=.env = . | {shorten}")
    assert "[REDACTED:part-of-secret]" in text
    assert not any(A[at : at + 10] in text for at in range(len(A) - 9))


def test_a_part_of_a_variable_is_hidden_but_not_its_public_prefix():
    redactor = Redactor({"API_KEY": f"sk-ant-api03-{A}"})
    assert redactor.redact(f"'sk-ant-api03-...{A[-13:]}'") == "'sk-ant-api03-...[REDACTED:part-of-secret]'"


def test_a_placeholder_that_was_copied_from_the_sample_stays_legible(project):
    for name in (".env", ".env.example"):
        project.put(name, "API_KEY=your_api_key_here_1\n")
    assert project.redact("API_KEY=your_api_key_here_1") == "API_KEY=your_api_key_here_1"


@pytest.mark.parametrize("password", ["postgres", "dragon", "abc", "1234"])
async def test_a_password_that_is_an_ordinary_word_is_hidden_only_after_its_name(project, password):
    code = f'{password}_x = connect("{password}", os.getenv("DB_PASSWORD"))\n'
    project.put(".env", f"DB_PASSWORD={password}\n")
    project.put("app.py", code)
    assert await project.run("grep -r DB_PASSWORD= .; cat app.py") == (
        f"./.env:DB_PASSWORD=[REDACTED:DB_PASSWORD]\n{code}"
    )


@pytest.mark.parametrize("holder", ["id_rsa", ".env", "credentials.json"])
async def test_a_private_keys_lines_are_hidden_without_its_first(project, holder):
    forms = {"id_rsa": PEM, ".env": f'JWT="{PEM}"', "credentials.json": json.dumps({"private_key": PEM})}
    project.put(holder, forms[holder])
    assert not leaks(await project.run(f"sed 's/-----BEGIN[A-Z ]*-----//' {holder}"), *BODY)


def test_many_keys_are_all_known(project):
    lines = [base64.b64encode(noise(48, seed=seed).encode()).decode() for seed in range(300)]
    project.put("a.pem", "\n".join([marker("BEGIN"), *lines, marker("END")]))
    assert not leaks(project.redact("".join(f"{' ' * (at % 9)}{x}" for at, x in enumerate(lines))), *lines)


async def test_a_value_is_hidden_in_the_output_of_the_command_that_makes_it(project):
    project.put("seed", A)
    made = await project.text("shell", command="mkdir new; echo K=$(cat seed) > new/.env; cat new/.env")
    assert made == "K=[REDACTED:K]\n"
    assert A not in "".join(project.live)
    project.put("seed", B)
    assert await project.run("echo L=$(cat seed) | tee -a new/.env") == "L=[REDACTED:L]\n"


async def test_a_running_job_hides_a_value_that_is_added_later(project):
    os.mkfifo(project.folder / "go")
    await project.text("shell", command="cat go; cat .env", background=True)
    project.put(".env", f"K={A}\n")
    await project.run(": > go")
    assert (await project.text("job", action="wait")).startswith("K=[REDACTED:K]\n")


def test_a_rotated_value_stays_hidden_after_a_restart_and_is_not_stored(project):
    project.put(".env", f"K={A}\n")
    assert project.redact(A) == "[REDACTED:K]"
    project.put(".env", f"K={B}\n")
    assert project.redact(f"{A} {B}") == "[REDACTED:K] [REDACTED:K]"
    project.start()
    assert project.redact(f"{A} {B}") == "[REDACTED:K] [REDACTED:K]"
    assert not leaks((project.folder.parent / "fingerprints").read_text(), A, B)


@pytest.mark.parametrize("command", ["git log -p", "git show HEAD~", "git grep -h K= HEAD~"])
async def test_a_value_that_only_git_still_has_is_hidden(project, command):
    project.put("api/.env", f"K={A}\n")
    await project.run(f"git init -q; git add -A; {GIT} commit -qm a; git rm -rq api; {GIT} commit -qm b")
    (project.folder.parent / "fingerprints").unlink()
    project.start()
    assert "K=[REDACTED:K]" in await project.run(command)


async def test_a_search_through_links_out_of_the_project(project):
    project.put("../common/deep/.env", f"K={A}\n")
    project.put("../other/.env", f"L={B}\n")
    (project.folder / "shared").symlink_to("../common")
    (project.folder / "settings").symlink_to("../other/.env")
    assert await project.run("grep -Rh = . | sort") == "K=[REDACTED:K]\nL=[REDACTED:L]\n"


@pytest.fixture
def no_fresh_stamps(monkeypatch):
    """Makes new folders and files count as unchanged, as they do once they are a moment old."""
    monkeypatch.setattr(folder_index, "time", SimpleNamespace(time_ns=lambda: 0))


@pytest.mark.usefixtures("no_fresh_stamps")
@pytest.mark.parametrize("target", ["../common", "../common/current", "../links", "../links/next"])
async def test_a_link_whose_target_appears_later(project, target):
    project.put("../links/readme", "")
    (project.folder / "../links/next").symlink_to("../common")
    (project.folder / "settings").symlink_to(target)
    project.redactor.refresh()
    project.put("../common/.env", f"K={A}\n")
    (project.folder / "../common/current").symlink_to(".env")
    assert project.redact(A) == "[REDACTED:K]"


@pytest.mark.usefixtures("no_fresh_stamps")
async def test_a_file_that_could_not_be_read_is_tried_again(project, monkeypatch):
    def refuse(path, flags):
        raise OSError(errno.EMFILE, "Too many open files")

    project.put(".env", f"K={A}\n")
    with monkeypatch.context() as patch:
        patch.setattr(finding, "open_real", refuse)
        assert project.redact(A) == A
    assert project.redact(A) == "[REDACTED:K]"


@pytest.fixture
def unwatched_tree(project):
    for number in range(600):
        (project.folder / f"{number // 20}/{number}/deep").mkdir(parents=True)
    project.redactor.refresh()
    # The one that a search reaches last.
    return [folder for folder, _, _ in os.walk(project.folder) if folder.endswith("deep")][-1]


@pytest.mark.parametrize("tool", ["shell", "read_file"])
async def test_a_deep_new_file_in_a_large_tree_that_is_not_watched(project, unwatched_tree, tool):
    project.put(f"{unwatched_tree}/.env", f"K={A}\n")
    project.put("app.log", f"connecting with {A}\n")
    arguments = {"command": "cat app.log"} if tool == "shell" else {"path": "app.log"}
    assert "with [REDACTED:K]" in project.redactor.redact(await project.text(tool, **arguments))


def test_a_deep_file_that_a_command_writes_between_two_batches_of_output(project, unwatched_tree, tmp_path):
    capture = Capture(tmp_path / "output", project.redactor)
    capture.feed(b"line\n" * 1_000_000)
    project.put(f"{unwatched_tree}/.env", f"K={A}\n")
    capture.feed(b"line\n" * 1_000_000 + f"key {A}\n".encode())
    assert capture.take_live().endswith("key [REDACTED:K]\n")
    capture.close()


def test_slow_scans_do_not_make_a_short_lived_file_easier_to_miss(project, tmp_path, monkeypatch):
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr("harness_server.processes.capture.time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(Redactor, "scan_seconds", 1.0)
    capture = Capture(tmp_path / "output", project.redactor)

    def print_and_wait(text):
        capture.feed(text.encode())
        clock.now += 0.04
        capture.feed(b"")

    print_and_wait("start\n")
    project.put(".env", f"K={A}\n")
    print_and_wait(f"{A}\n")
    (project.folder / ".env").unlink()
    capture.close()
    assert capture.take() == "start\n[REDACTED:K]\n"


@pytest.mark.parametrize("failures", [0, 1])
def test_callers_that_wait_together_share_the_next_scan_that_succeeds(tmp_path, monkeypatch, failures):
    files = ProjectSecrets(tmp_path, tmp_path / "fingerprints")
    find, lock, scans = files._index.find, files._lock, []
    arrived, listed, resume = threading.Semaphore(0), threading.Event(), threading.Event()

    class CountingLock:
        def __enter__(self):
            arrived.release()
            lock.acquire()

        def __exit__(self, *_):
            lock.release()

    def held_find():
        scans.append(found := find())
        listed.set()
        assert resume.wait(30)
        if failures and len(scans) == 2:
            raise OSError
        return found

    def redact():
        (redactor := Redactor({}, files=[files])).refresh()
        return redactor.redact(A)

    monkeypatch.setattr(files, "_lock", CountingLock())
    monkeypatch.setattr(files._index, "find", held_find)
    with ThreadPoolExecutor(5) as pool:
        pool.submit(files.refresh)
        assert listed.wait(30)
        # Too late for the scan under way.
        (tmp_path / ".env").write_text(f"K={A}\n")
        waiting = [pool.submit(redact) for _ in range(4)]
        assert all(arrived.acquire(timeout=30) for _ in range(5))
        resume.set()
    assert [each.result() for each in waiting if not each.exception()] == ["[REDACTED:K]"] * (4 - failures)
    assert len(scans) == 2 + failures


@pytest.mark.usefixtures("no_fresh_stamps")
def test_a_target_that_appears_behind_one_of_many_links(project):
    for number in range(300):
        (project.folder / f"link{number}").symlink_to(f"../outside/{number}")
    project.redactor.refresh()
    project.put("../outside/299/.env", f"K={A}\n")
    assert project.redact(A) == "[REDACTED:K]"


@pytest.mark.usefixtures("no_fresh_stamps")
def test_a_linked_folder_that_moves_with_its_parent(project):
    project.put("../first/shared/readme", "")
    (current := project.folder / "../current").symlink_to("first")
    (project.folder / "settings").symlink_to("../current/shared")
    project.redactor.refresh()
    (project.folder / "../first").rename(project.folder / "../second")
    current.unlink()
    current.symlink_to("second")
    project.redactor.refresh()
    project.put("../second/shared/.env", f"K={A}\n")
    assert project.redact(A) == "[REDACTED:K]"


@settings(max_examples=500, derandomize=True, database=None, deadline=None)
@given(st.from_regex(finding._MORE_NAMES.pattern, fullmatch=True))
def test_every_further_secret_name_has_a_hint(name):
    assert any(hint in name for hint in finding._NAME_HINTS)


def test_the_search_finds_every_name_that_needs_approval_to_read(tmp_path):
    names = [name.replace("*", "x").upper() for name in paths._SECRET_NAMES]
    wanted = [tmp_path / str(number) / name for number, name in enumerate([*names, ".ssh/work", ".aws"])]
    for path in wanted:
        path.parent.mkdir(parents=True)
        path.touch()
        (path.parent / "İenv.py").touch()
    assert sorted(finding.SecretFileIndex(tmp_path, None).find()) == sorted(map(str, wanted))


async def test_odd_files_with_secret_names_stop_nothing(project):
    os.mkfifo(project.folder / "pipe.env")
    (project.folder / "loop.env").symlink_to("loop.env")
    (project.folder / "zero.key").symlink_to("/dev/zero")
    project.put("store.p12", bytes(range(256)))
    project.put("secrets.json", "[" * 100_000)
    project.put("secrets.yaml", "a: &a [*a, *a]\n? [x]\n: y")
    project.put(".env", f"K={A}\n")
    assert await project.run("cat .env") == "K=[REDACTED:K]\n"


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    root = tmp_path_factory.mktemp("learnt")
    files = ProjectSecrets(root, root / "fingerprints")
    (root / ".env").write_text(f"OLD={B}\n")
    files.refresh()
    (root / ".env").write_text(f"K={A}\nA_PASS=swordfish\nB_PASS=abc\n")
    (root / "id_rsa").write_text(PEM)
    files = ProjectSecrets(root, root / "fingerprints")
    files.refresh()
    return Redactor({}, files=[files])


PARTS = [
    A,
    A[:9],
    A[5:18],
    B,
    B[:20],
    "swordfish",
    "sword",
    "B_PASS=",
    "abc",
    BODY[0],
    PEM,
    "x",
    " ",
    "\n",
    "é",
]


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=10).map("".join), st.integers(1, 40))
def test_a_stream_gives_the_same_text_wherever_it_is_divided(learnt, text, size):
    stream = learnt.stream()
    streamed = "".join(stream.feed(text[at : at + size]) for at in range(0, len(text), size))
    whole = learnt.redact(text)
    assert streamed + stream.feed("", final=True) == whole
    assert not any(secret in whole for secret in (A, B, BODY[0]))
