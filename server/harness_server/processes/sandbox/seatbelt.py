"""Translates a sandbox `Layout` into a macOS sandbox-exec profile, where the last matching rule wins."""

from msgspec.structs import replace

from harness_server.processes.process import Program
from harness_server.processes.sandbox.layout import Layout, View

# Few Mach services are allowed, since many (launchd, the keychain, Apple events) act for their caller.
_BASE = """\
(version 1)
(deny default)
(allow process-fork process-exec sysctl-read pseudo-tty system-socket)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.logger")
  (global-name "com.apple.system.notification_center" "com.apple.bsd.dirhelper"))
(allow file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/ptmx" "/dev/dtracehelper") (subpath "/dev/fd"))
(allow file-write-data file-ioctl (require-all (regex #"^/dev/ttys") (extension "com.apple.sandbox.pty")))"""
_LOCAL = """\
(allow ipc-posix-sem ipc-posix-shm)
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"""
_NETWORK = """\
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.trustd.agent" "com.apple.networkd"))"""
_RULES = {
    # Denying unlink keeps the folder itself from being renamed: see `Layout.pinned`.
    View.WRITE: "(allow file-read* file-write* (subpath {0}))\n(deny file-write-unlink (literal {0}))",
    View.READ: "(allow file-read* (subpath {0}))\n(deny file-write* (subpath {0}))",
    # Metadata stays readable, or no path to a visible folder below could be resolved.
    View.HIDE: "(deny file-read* file-write* (subpath {0}))\n(allow file-read-metadata (subpath {0}))",
}
# These variables make a program load code, perhaps the project's, so they are set only inside the sandbox.
_LOADERS = ("LD_", "DYLD_", "BASH_", "GCONV_PATH", "GLIBC_TUNABLES", "LOCPATH", "SHELLOPTS", "PS4")


def wrap(tool: str, layout: Layout, program: Program) -> Program:
    """Returns the program as sandbox-exec runs it."""
    env = {name: value for name, value in program.env.items() if not name.startswith(_LOADERS)}
    inside = [f"{name}={value}" for name, value in program.env.items() if name not in env]
    return replace(program, argv=[tool, *arguments(layout), "/usr/bin/env", *inside, *program.argv], env=env)


def arguments(layout: Layout) -> list[str]:
    """Returns sandbox-exec's options. Paths are passed as parameters, so no name can inject a rule."""
    rules = [_BASE]
    if not layout.config.read_only:
        rules += [_LOCAL, _NETWORK] if layout.config.settings.network else [_LOCAL]
    parameters = [f"-DTEMP={layout.config.temp}"]
    for number, (path, view) in enumerate(layout.pinned().items()):
        parameters.append(f"-DP{number}={path}")
        rules.append(_RULES.get(view, _RULES[View.HIDE]).format(f'(param "P{number}")'))
    rules.append('(allow network-bind network-inbound network-outbound (subpath (param "TEMP")))')
    return ["-p", "\n".join(rules), *parameters, "--"]
