// The Transcript tab: a session's rows, streaming replies, pending approvals and queued messages.
import { workingFolder } from "../labels.js";
import { lastRestoration, standingRewinds } from "../rewinding.js";
import { buildTranscript } from "../transcript.js";
import { html, useLayoutEffect, useMemo, useRef } from "../vendor/htm-preact.mjs";
import { Cards } from "./cards.js";
import { KeepCheck } from "./check.js";
import { useAction, useFollow } from "./hooks.js";
import { RunningJobs } from "./jobs.js";
import { ForkFromMessage } from "./manage.js";
import { Badge, Button, Collapsible, ErrorMessage, Prose } from "./parts.js";
import { Anchor, usePlace } from "./place.js";
import { Plan } from "./plan.js";
import { useRestore } from "./restore.js";
import { Message, Reply, Row } from "./rows.js";

function QueuedMessage({ connection, message }) {
  const action = useAction();
  const { session_id, message_id, delivery } = message;
  const withdraw = () => action.run(() => connection.call("session/withdraw", { session_id, message_id }));
  return html`<${Message} connection=${connection} message=${message} state=${delivery === "steer" ? "steering" : "queued"}>
    ${connection.may("session/withdraw") && html`<${Button} off=${action.busy} guard=${message_id} onClick=${withdraw}>Withdraw<//>`}
    <${ErrorMessage} text=${action.error} />
  <//>`;
}

function RollBack({ connection, feed, info }) {
  const action = useAction();
  const restore = useRestore({ connection, feed, info });
  const off = restore.off || action.busy;
  const resume = () => action.run(() => connection.call("session/resume", { session_id: info.session_id }));
  if (!connection.may("session/undo")) return null;
  return html`<div class="answers">
      <${Button} off=${off} guard=${restore.lastMove} onClick=${() => restore.run("session/undo")}>Roll back<//>
      <${Button} kind="primary" off=${off} onClick=${resume}>Go on<//>
    </div>
    ${restore.view}<${ErrorMessage} text=${action.error} />`;
}

/** Whether a rewind is the last thing to take back, and no turn has started since. */
function endsInRewind(events) {
  const last = lastRestoration(events);
  return last?.type === "rewound" && !events.some(({ type, seq }) => type === "turn_started" && seq > last.seq);
}

function TakeBackRewind({ connection, feed, info }) {
  const restore = useRestore({ connection, feed, info });
  return html`<div class="row"><${Button} off=${restore.off} guard=${restore.lastMove} onClick=${() => restore.run("session/redo")}>Take back the rewind<//></div>
    ${restore.view}`;
}

/** Replaces each run of rows that the model no longer has with one group: `{ key, rewound: rows }`. */
function groupRewound(rows, events) {
  const rewinds = standingRewinds(events);
  const grouped = [];
  for (const row of rows) {
    // A row's key starts with its event's `seq`.
    const at = parseInt(row.key);
    const rewind = rewinds.find(({ since = 0, seq }) => since <= at && at < seq);
    const key = `rewound ${rewind?.seq}`;
    if (!rewind) grouped.push(row);
    else if (grouped.at(-1)?.key === key) grouped.at(-1).rewound.push(row);
    else grouped.push({ key, rewound: [row] });
  }
  return grouped;
}

function RewoundRows({ rows, match, draw }) {
  const first = rows.find(({ type }) => type === "message");
  const summary = html`<${Badge} tone="warn">rewound<//><${Prose} as="s" kind="grow clip" text=${first?.event.text ?? "Earlier turns"} />`;
  return html`<${Anchor} seq=${parseInt(rows[0].key)} /><${Collapsible} kind="rewound" summary=${summary} startOpen=${rows.includes(match)}>
    <div class="stack"><p class="quiet">The model no longer has this part of the conversation.</p>${rows.map(draw)}</div>
  <//>`;
}

/** Maps each message that started a turn to that turn's id. */
function firstMessages(events) {
  const deliveries = events.filter(({ type }) => type === "message_delivered");
  return new Map(deliveries.filter((each, index) => each.turn_id !== deliveries[index - 1]?.turn_id).map((each) => [each.message_id, each.turn_id]));
}

/** Finds the row that shows the event `at`. A result is shown in its call's row. */
function rowOf(rows, events, at) {
  const event = events.find(({ seq }) => seq === at);
  if (!event) return null;
  const id = event.call_id ?? event.check_id;
  if (id) return rows.findLast((row) => row.id === id && parseInt(row.key) <= at);
  return rows.find((row) => (row.event ?? row).seq === at);
}

export function Transcript({ store, feed, info, onRewind }) {
  const { connection } = store;
  const follow = useFollow();
  const { box, away, stopFollowing, startAt } = follow;
  const place = usePlace(store, feed, info.session_id, follow);
  const { events, past, loading } = place;
  const action = useAction();
  const { rows, queued } = useMemo(
    () => buildTranscript([...(past ? [] : feed.queuedBefore.filter(({ seq }) => seq < events[0].seq)), ...events]),
    [events],
  );
  // An earlier part may end before a message's turn starts.
  const shown = useMemo(() => [...rows, ...(past ? queued : []).map((event) => ({ type: "message", key: event.seq, event }))], [rows]);
  const [grouped, turnIds, justRewound, match] = useMemo(
    () => [groupRewound(shown, [...events, ...place.laterRewinds]), firstMessages(events), endsInRewind(events), rowOf(shown, events, place.at)],
    [shown],
  );
  const mayRewind = connection.may("session/rewind");
  const draw = (row, turn_id) =>
    html`<${Row} key=${row.key} row=${row} connection=${connection} draft=${connection.may("session/send") && store.draftOf(info.session_id)} sessionId=${info.session_id}
      folder=${workingFolder(info)} output=${feed.live.get(row.id)?.tool_output} onRewind=${turn_id && (() => onRewind(turn_id))}
      fork=${turn_id && html`<${ForkFromMessage} store=${store} message=${row.event} events=${events} turn_id=${turn_id} />`}
      matched=${row === match} query=${row === match && store.route.q} />`;

  // A screen reader announces each reply once it is whole, and not word by word.
  const reply = rows.findLast((row) => row.type === "assistant_message" && row.text);
  const announced = useRef(feed.events.at(-1).seq);
  useLayoutEffect(() => {
    if (reply?.seq > announced.current) store.announce(reply.text.slice(0, 1000));
  }, [reply?.seq]);

  const approvals = [...store.approvals.values()].filter(({ session_id }) =>
    [session_id, store.sessions.get(session_id)?.parent_id].includes(info.session_id),
  );
  const ended = feed.events.findLast(({ type }) => ["turn_started", "turn_ended", "rewound"].includes(type));
  const streaming = [...feed.live].filter(([, item]) => item.text || item.thinking);
  // Opening a collapsed section must not scroll it out of sight.
  const onClick = ({ target }) => target.closest("summary") && stopFollowing();
  // The button goes once it has been used, and the keyboard's focus must not go with it.
  const jump = (move) => () => (move(), box.current.focus({ preventScroll: true }));
  const liveEnd = html`
    ${ended?.suggested_check && connection.may("check/add") &&
    html`<${KeepCheck} key=${`check ${ended.seq}`} connection=${connection} session_id=${info.session_id} command=${ended.suggested_check} />`}
    ${mayRewind && justRewound && html`<${TakeBackRewind} connection=${connection} feed=${feed} info=${info} />`}
    ${streaming.map(([id, item]) => html`<${Reply} key=${id} text=${item.text} thinking=${item.thinking} streaming />`)}
    <${Cards} key="cards" store=${store} approvals=${approvals} sessionId=${info.session_id} onShow=${startAt} />
    ${info.stop_reason === "repair_limit" && html`<${RollBack} connection=${connection} feed=${feed} info=${info} />`}
    ${info.status === "running" && connection.online && html`<p key="working" class="quiet working">Working…</p>`}
    ${queued.map((each) => html`<${QueuedMessage} key=${each.message_id} connection=${connection} message=${each} />`)}
    <${ErrorMessage} text=${feed.stalled} />
  `;
  return html`<div class="follow">
    <${Plan} connection=${connection} feed=${feed} info=${info} />
    <${RunningJobs} store=${store} feed=${feed} info=${info} />
    <${ErrorMessage} text=${place.error || action.error} />
    <div class="to-start">
      ${place.pastStart && html`<${Button} aria-label="Go to the beginning" title="Go to the beginning" onClick=${jump(place.toStart)}>↑<//>`}
    </div>
    <section class="scroll" aria-label="Transcript" tabindex="0" ref=${box} onClick=${onClick}>
      <div class="page stack transcript">
        ${place.hasOlder && html`<${Button} off=${action.busy} onClick=${() => action.run(place.loadOlder)}>Show earlier<//>`}
        ${loading ? html`<p class="empty">Loading…</p>` : grouped.map((row) =>
          row.rewound
            ? html`<${RewoundRows} key=${row.key} rows=${row.rewound} match=${match} draw=${(each) => draw(each)} />`
            : draw(row, mayRewind && row.type === "message" && turnIds.get(row.event.message_id)),
        )}
        ${past ? html`<${Button} key="later" kind="later" off=${action.busy} onClick=${() => action.run(place.loadNewer)}>Show later<//>` : !loading && liveEnd}
      </div>
    </section>
    ${(away || past) && html`<${Button} kind="latest" onClick=${jump(place.toEnd)}>↓ Latest<//>`}
  </div>`;
}
