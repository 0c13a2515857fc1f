import subprocess
import sys

# A daemon that resumes a turn as it starts, and then closes the stream that its starter reads to the end.
DAEMON = """
import os, sys
from harness_server.processes.fork_server import ForkServer

server = ForkServer(["cat"])
server.fork()
os.close(2)
sys.stdin.read()
"""


def test_a_fork_server_does_not_keep_the_daemons_starter_waiting():
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", DAEMON], **pipes) as daemon:
        assert daemon.stderr.read() == b""
        assert daemon.poll() is None
