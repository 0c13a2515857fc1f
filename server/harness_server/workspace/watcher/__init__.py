"""The daemon's file watcher. It informs and never enforces: its reports are late and name no writer.

Each root has a `snapshot` of what git does not ignore, and a change is a difference from it. The kernel's
events (`notifiers`) only say where to look, so a lost event delays a change but does not lose it, and polling
is the same code without them. One thread (`worker`) serves all roots in short time slices.

On Linux the events come from `inotify`, which the checkpoints' baselines use too.
"""

from harness_server.workspace.watcher.change import Change
from harness_server.workspace.watcher.root import Limits
from harness_server.workspace.watcher.watch import Watch, Watcher

__all__ = ["Change", "Limits", "Watch", "Watcher"]
