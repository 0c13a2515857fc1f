import asyncio
import os
from contextlib import closing

import uvloop

from harness_server.processes.reaper import Reaper
from harness_server.processes.stdio import StdioProcess


def test_a_stopped_programs_pipes_are_closed_exactly_once(tmp_path):
    """A second close would hit whichever file another thread has since opened under that number."""
    reaper, given = Reaper(), []

    class Loop(uvloop.Loop):
        async def connect_read_pipe(self, factory, pipe):
            given.append(pipe)
            return await super().connect_read_pipe(factory, pipe)

        async def connect_write_pipe(self, factory, pipe):
            given.append(pipe)
            return await super().connect_write_pipe(factory, pipe)

    async def echo():
        program = StdioProcess(["cat"], str(tmp_path), {"PATH": os.defpath}, reaper)
        await program.start()
        pipes = {pipe.fileno(): os.fstat(pipe.fileno()) for pipe in given}
        # uvloop closes the descriptors itself.
        assert [pipe.closefd for pipe in given] == [False, False]
        program.write(b"hello")
        assert await program.read() == b"hello\n"
        await program.stop()
        assert program.exit_description == "exited with status 0"
        assert not [fd for fd, was in pipes.items() if _is_open(fd, was)]

    with closing(reaper), asyncio.Runner(loop_factory=Loop) as runner:
        runner.run(echo())


def _is_open(fd, was):
    try:
        return os.path.samestat(os.fstat(fd), was)
    except OSError:
        return False
