import asyncio
import os
from itertools import islice

import msgspec
from msgspec import Raw

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import InvalidParams
from harness_protocol.events import Redone, Undone, UserMessage
from harness_protocol.values import Image, SessionInfo
from harness_server.agent.gate import shows
from harness_server.api.caller import Caller, handles
from harness_server.governor import plan
from harness_server.images import Picture, fit
from harness_server.sessions import by_hand, commands, project_files
from harness_server.sessions.undo import MAX_PATHS
from harness_server.sessions.versions import versions
from harness_server.store.records import Record, digest, new_id
from harness_server.workspace import lookup


@handles(m.SESSION_CREATE)
async def create(caller: Caller, params: p.CreateSession) -> r.NewSession:
    return r.NewSession(await caller.sessions.create(params))


@handles(m.SESSION_LIST)
async def list_sessions(caller: Caller, params: p.ListSessions) -> r.SessionPage:
    folder = params.folder
    if folder and (not os.path.isabs(folder) or "\0" in folder):
        raise InvalidParams("`folder` must be an absolute path.", kind="bad_folder")
    caller.services.feeds.list_watchers.add(caller.sink)
    real = await asyncio.to_thread(os.path.realpath, folder) if folder else None
    return r.SessionPage(*await caller.services.store.sessions(msgspec.structs.replace(params, folder=real)))


@handles(m.SESSION_GET)
async def get(caller: Caller, params: p.InSession) -> SessionInfo:
    return await caller.services.store.info(params.session_id)


@handles(m.SESSION_SEND)
async def send(caller: Caller, params: p.Send) -> r.Sent:
    if not params.images and (not params.text or params.text.isspace()):
        raise InvalidParams("`text` is empty. Say what you want done.")
    pictures = [await _picture(upload, number) for number, upload in enumerate(params.images, 1)]
    images = tuple(Image(picture.media_type, digest(picture.data)) for picture in pictures)
    blobs = {image.blob_id: picture.data for image, picture in zip(images, pictures, strict=True)}
    session = await caller.sessions.get(params.session_id)
    await session.renew_worktree()
    if params.schema is not None:
        await session.shape.check_schema(params.schema)
    expansion = commands.Expansion()
    if params.expand:
        expansion = await commands.expand(params.text, session.surroundings)
    attached = await by_hand.attach(session.calls, (*params.files, *expansion.files))
    expansion.check_read(session.surroundings.folder, attached.seen)
    message = UserMessage(
        new_id(),
        params.text,
        caller.actor,
        params.delivery,
        (*images, *attached.images),
        tuple(attached.files),
        params.careful or expansion.careful,
        expansion.planning,
        expansion.prompt,
        schema=params.schema,
    )
    once = f"send {params.key}" if params.key else None
    private = msgspec.structs.replace(attached.private, skill=expansion.skill)
    stored = await session.send(Record(message, private, blobs | attached.blobs, once))
    return r.Sent(stored.seq, stored.message_id)


async def _picture(upload: p.ImageUpload, number: int) -> Picture:
    try:
        return await asyncio.to_thread(fit, upload.data)
    except ValueError as error:
        raise InvalidParams(f"Image {number} cannot be used: {error}", kind="bad_image") from error


@handles(m.SESSION_COMMANDS)
async def list_commands(caller: Caller, params: p.InSession) -> r.CommandList:
    session = await caller.sessions.get(params.session_id)
    return r.CommandList(await commands.on_offer(session.surroundings))


@handles(m.SESSION_PLAN)
async def get_plan(caller: Caller, params: p.InSession) -> r.PlanView:
    current = (await caller.sessions.get(params.session_id)).log.state.planner.plan
    return r.PlanView(current.steps, current.accepted, plan.as_markdown(current))


@handles(m.SESSION_WITHDRAW)
async def withdraw(caller: Caller, params: p.Withdraw) -> r.Done:
    await (await caller.sessions.get(params.session_id)).withdraw(params.message_id)
    return r.Done()


@handles(m.SESSION_SUBSCRIBE)
async def subscribe(caller: Caller, params: p.Subscribe) -> r.Subscribed:
    caller.unsubscribe(params.session_id)
    feeds, replied = caller.services.feeds, caller.replied
    subscription = await feeds.subscribe(
        params.session_id, caller.sink, caller.actor, params.after, params.presence
    )

    async def catch_up() -> None:
        await asyncio.shield(replied)
        await feeds.catch_up(subscription)

    caller.subscriptions[params.session_id] = subscription, asyncio.create_task(catch_up())
    return r.Subscribed(subscription.latest)


@handles(m.SESSION_UNSUBSCRIBE)
async def unsubscribe(caller: Caller, params: p.InSession) -> r.Done:
    if params.session_id not in caller.subscriptions:
        await caller.services.store.info(params.session_id)
    caller.unsubscribe(params.session_id)
    return r.Done()


@handles(m.SESSION_EVENTS)
async def events(caller: Caller, params: p.PageEvents) -> r.EventPage | Raw:
    await caller.services.store.info(params.session_id)
    page = await caller.services.store.page(params.session_id, params.after, params.before, params.limit)
    return Raw(msgspec.json.encode({"events": [Raw(body) for _, body in page]}))


@handles(m.SESSION_CANCEL)
async def cancel(caller: Caller, params: p.Cancel) -> r.Done:
    session = await caller.sessions.get(params.session_id)
    await session.cancel(caller.actor)
    if params.jobs:
        await session.stop_jobs()
    return r.Done()


@handles(m.SESSION_RESUME)
async def resume(caller: Caller, params: p.InSession) -> r.Done:
    await (await caller.sessions.get(params.session_id)).resume()
    return r.Done()


@handles(m.SESSION_COMPACT)
async def compact(caller: Caller, params: p.InSession) -> r.Done:
    await (await caller.sessions.get(params.session_id)).compact()
    return r.Done()


@handles(m.SESSION_CONTEXT)
async def context(caller: Caller, params: p.InSession) -> r.ContextUse:
    return await (await caller.sessions.get(params.session_id)).context()


@handles(m.SESSION_OVERVIEW)
async def overview(caller: Caller, params: p.InSession) -> r.Overview:
    session = await caller.sessions.get(params.session_id)
    branch = await asyncio.to_thread(lookup.branch, session.surroundings.root)
    state = session.log.state
    asking = state.turn and (state.turn.waiting.approval if state.turn.waiting else state.turn.relayed)
    waiting = [message.seq for message in state.inbox.values()][:MAX_PATHS]
    return r.Overview(branch, waiting, asking.seq if asking else None)


@handles(m.SESSION_FILES)
async def find_files(caller: Caller, params: p.FindFiles) -> r.FoundFiles:
    surroundings = (await caller.sessions.get(params.session_id)).surroundings
    folder, may_show = surroundings.folder, shows((await surroundings.terms()).policy)

    def find() -> list[str]:
        shown = (name for name in lookup.matching_files(folder, params.query) if may_show(folder / name))
        return [name + "/" * os.path.isdir(folder / name) for name in islice(shown, 30)]

    return r.FoundFiles(await asyncio.to_thread(find))


@handles(m.SESSION_SHELL)
async def shell(caller: Caller, params: p.RunCommand) -> r.Done:
    await (await caller.sessions.get(params.session_id)).run_command(params.command, caller.actor)
    return r.Done()


@handles(m.SESSION_DIFF)
async def diff(caller: Caller, params: p.DiffOf) -> r.Diff:
    return await (await caller.sessions.get(params.session_id)).diff(params.turn_id)


@handles(m.SESSION_VERSIONS)
async def file_versions(caller: Caller, params: p.VersionsOf) -> r.Versions:
    return await versions(await caller.sessions.get(params.session_id), caller.services, params)


@handles(m.SESSION_PROJECT)
async def project(caller: Caller, params: p.PageProject) -> r.ProjectPage:
    session = await caller.sessions.get(params.session_id)
    terms, changes = await session.surroundings.terms(), session.log.state.ledger.net(None)
    return await asyncio.to_thread(
        project_files.page, terms, changes, caller.services.checkpoints, params.cursor
    )


@handles(m.SESSION_REDACT)
async def redact(caller: Caller, params: p.Redact) -> r.Redacted:
    terms = await (await caller.sessions.get(params.session_id)).surroundings.terms()
    return r.Redacted(await asyncio.to_thread(terms.redactor.redact, params.text))


@handles(m.SESSION_UNDO)
async def undo(caller: Caller, params: p.InSession) -> r.Restoration:
    return _restoration(
        await (await caller.sessions.get(params.session_id)).restore(caller.actor, redo=False)
    )


@handles(m.SESSION_REDO)
async def redo(caller: Caller, params: p.InSession) -> r.Restoration:
    return _restoration(await (await caller.sessions.get(params.session_id)).restore(caller.actor, redo=True))


def _restoration(event: Undone | Redone | None) -> r.Restoration:
    if not event:
        return r.Restoration(None, [], {})
    return r.Restoration(
        event.seq, list(event.restored[:MAX_PATHS]), dict(islice(event.left.items(), MAX_PATHS))
    )


@handles(m.SESSION_CONFIGURE)
async def configure(caller: Caller, params: p.Configure) -> SessionInfo:
    session = await caller.sessions.get(params.session_id)
    await session.configure(params, caller.actor)
    return session.log.info


@handles(m.SESSION_FORK)
async def fork(caller: Caller, params: p.Fork) -> r.NewSession:
    return r.NewSession(await caller.sessions.fork(params, caller.actor))


@handles(m.SESSION_DELETE)
async def delete(caller: Caller, params: p.InSession) -> r.Done:
    await caller.sessions.delete(params.session_id, caller.actor)
    return r.Done()


@handles(m.BLOB_READ)
async def read_blob(caller: Caller, params: p.ReadBlob) -> r.BlobPart:
    store = caller.services.store
    return r.BlobPart(*await store.blob(params.session_id, params.blob_id, params.offset, params.length))
