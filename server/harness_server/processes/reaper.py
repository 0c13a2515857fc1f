"""Makes commands die with the daemon, even when it is killed and can run no code.

A sidecar reads a pipe whose writing end only the daemon keeps open. When the pipe ends, for whatever reason,
the sidecar ends every command that is still registered.
"""

import os
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

# The sidecar's script. Input lines are "+ LEADER", "- LEADER", and "! LEADER" for a command that gets
# SIGINT and ten seconds, in place of SIGTERM and one. `signal` succeeds if any process was left.
# Like `process_tree`, it searches /proc, if present, for session members in another process group.
_SIDECAR = r"""
trap '' HUP INT TERM
leaders=' ' interrupted=' '
while read -r change leader; do
    case $change$leaders in
        +*) leaders="$leaders$leader " ;;
        -*" $leader "*) leaders="${leaders%% $leader *} ${leaders#* $leader }" ;;
    esac
    case $change$interrupted in
        !*) interrupted="$interrupted$leader " ;;
        -*" $leader "*) interrupted="${interrupted%% $leader *} ${interrupted#* $leader }" ;;
    esac
done
signal() {
    name=$1 result=1
    for leader in $leaders; do kill -s "$name" -- "-$leader" && [ ! -d /proc/self ] && result=0; done
    for file in /proc/[0-9]*/stat; do
        read -r line <"$file" || continue
        set -- ${line##*) }
        case $leaders in *" $4 "*)
            [ "$1" != Z ] && result=0 && [ "$3" != "$4" ] && kill -s "$name" "${line%% *}" ;;
        esac
    done
    return $result
}
end() {
    [ "$leaders" != ' ' ] && signal "$1" || return 0
    tenths=$2
    while [ $((tenths -= 1)) -ge 0 ]; do
        signal CONT || return 0
        sleep 0.1
    done
    signal KILL
}
end TERM 10
leaders=$interrupted
end INT 100
"""

# The child gets the pipe as its stdin, because sh cannot name a descriptor above 9. It holds the pipe open
# until it has registered itself, so there is no moment at which the daemon's death would miss it.
_REGISTER = 'echo "{} $$" >&0 && exec "$@" <{}'


class Reaper:
    """Spawns commands and ensures that they die with the daemon. One thread-safe instance serves all."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sidecar: subprocess.Popen[bytes] | None = None
        self._pipe = -1
        self._leaders: set[int] = set()

    def spawn(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        output: int,
        stdin: int | None = None,
        stdout: int | None = None,
        interrupt: bool = False,
    ) -> subprocess.Popen[bytes]:
        """Starts a command in a new session, with no terminal. Call `release` once it has ended."""
        register = _REGISTER.format(
            "!" if interrupt else "+", "/dev/null" if stdin is None else f"/dev/fd/{stdin}"
        )
        with self._lock:
            if self._sidecar is None or self._sidecar.poll() is not None:
                self._start_sidecar()
            pipe = os.dup(self._pipe)
        try:
            child = subprocess.Popen(
                ["/bin/sh", "-c", register, "sh", *argv],
                cwd=cwd,
                env=env,
                stdin=pipe,
                stdout=output if stdout is None else stdout,
                stderr=output,
                pass_fds=() if stdin is None else (stdin,),
                start_new_session=True,
            )
        finally:
            os.close(pipe)
        with self._lock:
            self._leaders.add(child.pid)
        return child

    def release(self, leader: int) -> None:
        """Unregisters an ended command, whose process id the system may now reuse."""
        with self._lock:
            self._leaders.discard(leader)
            self._send(f"- {leader}")

    def close(self) -> None:
        """Stops every registered command. Blocks for up to a second if one ignores SIGTERM."""
        with self._lock:
            self._stop_sidecar()
            self._leaders.clear()

    def _start_sidecar(self) -> None:
        self._stop_sidecar()
        reading, writing = os.pipe()
        try:
            self._sidecar = subprocess.Popen(
                ["/bin/sh", "-c", _SIDECAR, "harness-reaper"],
                cwd="/",
                env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
                stdin=reading,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError:
            os.close(writing)
            raise
        finally:
            os.close(reading)
        self._pipe = writing
        # If an earlier sidecar was killed, the new one must learn of the commands that still run.
        for leader in self._leaders:
            self._send(f"+ {leader}")

    def _stop_sidecar(self) -> None:
        if self._sidecar is not None:
            os.close(self._pipe)
            self._sidecar.wait()
            self._sidecar = None

    def _send(self, line: str) -> None:
        if self._sidecar is not None:
            with suppress(BrokenPipeError):
                os.write(self._pipe, f"{line}\n".encode())
