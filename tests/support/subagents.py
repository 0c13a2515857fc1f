"""Scripts a parent and its subagents, which use one model server at the same time."""

from collections import deque

from support.model_server import Fail


class SessionScripts:
    """Gives each session the replies that were scripted for the words its first message ends with."""

    def __init__(self, model):
        self.model, self._parts = model, {}
        model.respond = self._respond

    def __call__(self, task, *steps):
        self._parts[task] = deque(steps)

    def requests(self, task):
        return [request.body for request in self.model.requests if self._task_of(request) == task]

    def _task_of(self, request):
        said = [each["content"] for each in request.body["messages"] if each["role"] == "user"]
        return next(
            (task for task in self._parts if any(str(text).endswith(task) for text in said[:3])), None
        )

    def _respond(self, request):
        steps = self._parts.get(self._task_of(request))
        return steps.popleft() if steps else Fail(400, "the script ran out")


async def child_of(session):
    """Waits for the session's next subagent to start, and subscribes to it."""
    while not (started := await session.next("tool_started")).get("child_id"):
        pass
    return await session.rpc.attach(started["child_id"])


async def answer_child(session, decision, **params):
    """Answers the next approval that a subagent relays to its parent."""
    while (request := (await session.next("child_approval"))["event"])["type"] != "approval_requested":
        pass
    await session.rpc.call(
        "approval/resolve", approval_id=request["approval_id"], decision=decision, **params
    )
    return request


def outputs(session):
    return [(result["status"], result["output"]) for result in session.all("tool_result")]
