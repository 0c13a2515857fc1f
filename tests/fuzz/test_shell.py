"""The analysis of commands, against real bash: what it calls read-only must change nothing.

Commands run in a scratch folder, with a few small programs on their PATH. No piece has a slash or can make
`..` or an endless loop, so the worst that one can do is to change that folder.
"""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fuzz.inputs import rounds, soup
from harness_server.permissions.shell.analysis import analyse

# Options that write, that take a value, and that are both or neither in some spelling.
OPTIONS = {
    "sort": "-o -ow --output=w --out -k -k1 -t -S -r -ro --random-source --key",
    "uniq": "-f -s -w -c -cf -D --skip-fields --group +1",
    "sed": "-n -i -ni --in -e -ne --expression --expr -s -E -l p 'w w' s,a,b,w\\ w",
    "awk": "-F -v x=1 -f -e '{print>1}' '{print}' -W",
    "xxd": "-l -s -c -g -o -n -p -ps -bits -len --o -r",
    "rg": "-e -n -g -r --pre --pre=touch --context-separator --colors -z a",
    "find": "-name -delete -fprint -exec touch {} + ';' -o -newer",
}
PROGRAMS = [*OPTIONS, "cat", "echo", "env", "touch", "sh"]
# `W` is a command that writes, and each `N` is noise.
FORMS = [
    "echo NWN", "echo 'NWN'", 'echo "NWN"', "echo $'NWN'", "echo N #NWN", "echo ${x:-NWN}",
    'echo "${x#NWN}"', "cat <<E\nNWN\nE", "cat <<'E'N\nNW\nE", "cat <<-EN\n\tE\nWN\nE", "cat <<<NWN",
    "x=N; echo NWN", "[[ N == NWN ]]", "[ N 'NWN' ]", "case N in N) echo W;; esac",
    "for x in NWN; do echo $x; done", "echo $((N))W", "printf NWN", "echo `echo NWN`", "echo $(echo NWN)",
    "sh -c 'echo NWN'", 'eval "echo NWN"', "echo fN>Nw", "sort N-oN w f", "sed N-iN p f", "sed -n 'Nw wN' f",
    "uniq NfN w", "find f N-deleteN", "awk 'BEGIN{print 1N>N\"w\"}'", "env NWN",
]  # fmt: skip
NOISE = [
    *" \t\n\r\\'\"`$(){}[]<>|&;#*?=,-!fE1é", "\\\n", "$(", "${x", "$x", "$((", "))", "<(", "''", '""',
    "\nE\n", "<<E", "&&", ">&", "--", "echo ", "x[", "-v ", "-e ", "{,}", "\\'", '\\"', "\\`", "\\\\",
]  # fmt: skip
WRITERS = ["touch w", ";touch w;", "\ntouch w\n", "$(touch w)", "`touch w`", "<(touch w)", "x[$(touch w)]"]


def spelled(form, writer, noises):
    rest = iter(noises)
    return re.sub(r"W|(?<!BEGI)N", lambda found: writer if found[0] == "W" else next(rest), form)


commands = st.builds(
    spelled, st.sampled_from(FORMS), st.sampled_from(WRITERS), st.tuples(*[soup(NOISE, 3)] * 3)
)


@st.composite
def uses(draw):
    program = draw(st.sampled_from(list(OPTIONS)))
    options = draw(st.lists(st.sampled_from([*shlex.split(OPTIONS[program]), "--", "1"]), max_size=4))
    return shlex.join([program, *options, *draw(st.sampled_from(["f", "f w", "a f", "1 w", "f -p"])).split()])


class Scratch:
    def __init__(self, top):
        self.folder, self._programs = top / "work", top / "bin"
        self._programs.mkdir()
        for name in PROGRAMS:
            if program := shutil.which(name):
                (self._programs / name).symlink_to(program)
        self._reset()

    def _reset(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        for name in ("f", "1"):
            (self.folder / name).write_text("b\na\n")
            os.utime(self.folder / name, (0, 0))

    def _files(self):
        return {path.name: path.stat().st_mtime for path in self.folder.iterdir()}

    def is_changed_by(self, command):
        before, env = (
            self._files(),
            {"PATH": str(self._programs), "HOME": str(self.folder), "LANG": "C.UTF-8"},
        )
        # Reading the output to its end also waits for what was put in the background.
        argv = [shutil.which("bash"), "-c", command]
        subprocess.run(argv, cwd=self.folder, env=env, input=b"", capture_output=True, timeout=20)
        if changed := self._files() != before:
            self._reset()
        return changed

    def is_wrongly_read_only(self, command):
        # A function could call itself without end.
        if re.search(r"\([\s\\]*\)", command) or not analyse(command, self.folder, self.folder).read_only:
            return False
        return self.is_changed_by(command)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return Scratch(tmp_path_factory.mktemp("shell").resolve())


def test_the_scratch_folder_detects_a_write(scratch):
    assert [scratch.is_changed_by(each) for each in ("cat f", "cat <(touch w)", "sed -i p f")] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("writer", WRITERS)
def test_no_form_hides_a_write(scratch, writer):
    assert [form for form in FORMS if scratch.is_wrongly_read_only(spelled(form, writer, [""] * 3))] == []


@rounds(80)
@given(commands | uses())
@example("sort --random-source -t -ow f")
@example("sort --random-source -- -ow f")
@example("rg --context-separator -e --pre=touch a f")
@example("xxd -ps f w")
@example("xxd f -p")
@example("xxd -o -l f w")
def test_what_is_called_read_only_changes_nothing(scratch, command):
    assert not scratch.is_wrongly_read_only(command)
