"""A package index, an npm registry and a git remote, served from one folder over HTTPS."""

import functools
import io
import json
import ssl
import subprocess
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from support.repos import repository


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serve(folder, names):
    """Serves `folder` on loopback, with a new certificate for `names`. Yields its port and certificate."""
    folder.mkdir()
    key, certificate = folder.with_name("tls-key"), folder.with_name("certificate")
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    valid_for = "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)
    argv = [*make.split(), valid_for, "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Files, directory=folder)) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_port, certificate
        finally:
            server.shutdown()


def add_wheel(folder, files_url):
    """Publishes the Python package `greeting`, with its index under /simple."""
    name, info = "greeting-1.0-py3-none-any.whl", "greeting-1.0.dist-info"
    with zipfile.ZipFile(folder / name, "w") as wheel:
        wheel.writestr("greeting.py", "print('hello from pip')")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    (folder / "simple/greeting").mkdir(parents=True)
    (folder / "simple/greeting/index.html").write_text(f'<a href="{files_url}/{name}">{name}</a>')


def add_npm_package(folder, files_url):
    """Publishes the npm package `greeting`."""
    manifest = {"name": "greeting", "version": "1.0.0"}
    files = {"package.json": json.dumps(manifest), "index.js": "console.log('hello from npm')"}
    with tarfile.open(folder / "greeting.tgz", "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    versions = {"1.0.0": manifest | {"dist": {"tarball": f"{files_url}/greeting.tgz"}}}
    listing = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    (folder / "greeting").write_text(json.dumps(listing))


def add_git_remote(folder):
    """Publishes a repository at /remote/.git."""
    (folder / "remote").mkdir()
    repository(folder / "remote", {"README": "hello from git\n"})
    subprocess.run(["git", "update-server-info"], cwd=folder / "remote", check=True)
