"""Works out how to undo a turn's changes to git's history, refs, stash and index.

Git's files cannot simply be put back. A ref can be loose or packed, an editor rewrites the index all day, and
the user's later commits rest on the turn's objects. So each is compared by its meaning. Nothing here writes
in the project: the restore engine applies the plan.
"""

from harness_server.workspace.checkpoints.git_state.folder import GitPlan
from harness_server.workspace.checkpoints.git_state.planning import plan, plan_all

__all__ = ["GitPlan", "plan", "plan_all"]
