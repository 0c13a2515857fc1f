// The Transcript tab: a session's rows, streaming replies, pending approvals and queued messages.
import { buildTranscript } from "../transcript.js";
import { html, useLayoutEffect, useMemo, useRef } from "../vendor/htm-preact.mjs";
import { Cards } from "./cards.js";
import { useSettled } from "./guards.js";
import { useAction, useFollow } from "./hooks.js";
import { RunningJobs } from "./jobs.js";
import { Button, ErrorMessage } from "./parts.js";
import { Plan } from "./plan.js";
import { Message, Reply, Row } from "./rows.js";

function QueuedMessage({ connection, message }) {
  const action = useAction();
  const { session_id, message_id, delivery } = message;
  const withdraw = () => action.run(() => connection.call("session/withdraw", { session_id, message_id }));
  return html`<${Message} connection=${connection} message=${message} state=${delivery === "steer" ? "steering" : "queued"}>
    ${connection.may("session/withdraw") && html`<${Button} off=${action.busy} onClick=${withdraw}>Withdraw<//>`}
    <${ErrorMessage} text=${action.error} />
  <//>`;
}

function RollBack({ connection, info: { session_id } }) {
  const action = useAction();
  const settled = useSettled();
  const button = (method, label, kind) =>
    html`<${Button} kind=${kind} off=${action.busy || !connection.online || !settled}
      onClick=${() => action.run(() => connection.call(method, { session_id }))}>${label}<//>`;
  if (!connection.may("session/undo")) return null;
  return html`<div class="answers">${button("session/undo", "Roll back")} ${button("session/resume", "Go on", "primary")}</div>
    <${ErrorMessage} text=${action.error} />`;
}

export function Transcript({ store, feed, info }) {
  const { connection } = store;
  const { box, away, toEnd, stopFollowing, startAt } = useFollow();
  const action = useAction();
  const first = feed.events[0]?.seq;
  const { rows, queued } = useMemo(
    () => buildTranscript([...feed.queuedBefore.filter(({ seq }) => seq < first), ...feed.events]),
    [feed.events],
  );

  // Older rows go in above, and what the user was reading stays where it was.
  const fromEnd = useRef(null);
  function older() {
    stopFollowing();
    fromEnd.current = box.current.scrollHeight - box.current.scrollTop;
    action.run(() => feed.loadOlder());
  }
  useLayoutEffect(() => {
    if (fromEnd.current !== null) box.current.scrollTop = box.current.scrollHeight - fromEnd.current;
  }, [first]);

  // A screen reader announces each reply once it is whole, and not word by word.
  const reply = rows.findLast((row) => row.type === "assistant_message" && row.text);
  const announced = useRef(reply?.seq ?? 0);
  useLayoutEffect(() => {
    if (reply?.seq > announced.current) store.announce(reply.text.slice(0, 1000));
  }, [reply?.seq]);

  const approvals = [...store.approvals.values()].filter(({ session_id }) =>
    [session_id, store.sessions.get(session_id)?.parent_id].includes(info.session_id),
  );
  const streaming = [...feed.live].filter(([, item]) => item.text || item.thinking);
  // Opening a collapsed section must not scroll it out of sight.
  const onClick = ({ target }) => target.closest("summary") && stopFollowing();
  return html`<div class="follow">
    <${Plan} connection=${connection} feed=${feed} info=${info} />
    <${RunningJobs} store=${store} feed=${feed} info=${info} />
    <section class="scroll" aria-label="Transcript" tabindex="0" ref=${box} onClick=${onClick}>
      <div class="page stack transcript">
        ${feed.hasOlder && html`<${Button} off=${action.busy} onClick=${older}>Show earlier<//>`}
        <${ErrorMessage} text=${action.error} />
        ${rows.map(
          (row) => html`<${Row} key=${row.key} row=${row} connection=${connection} sessionId=${info.session_id}
            output=${feed.live.get(row.id)?.tool_output} />`,
        )}
        ${streaming.map(([id, item]) => html`<${Reply} key=${id} text=${item.text} thinking=${item.thinking} />`)}
        <${Cards} key="cards" store=${store} approvals=${approvals} sessionId=${info.session_id} onShow=${startAt} />
        ${info.stop_reason === "repair_limit" && html`<${RollBack} connection=${connection} info=${info} />`}
        ${info.status === "running" && connection.online && html`<p key="working" class="quiet working">Working…</p>`}
        ${queued.map((each) => html`<${QueuedMessage} key=${each.message_id} connection=${connection} message=${each} />`)}
        <${ErrorMessage} text=${feed.stalled} />
      </div>
    </section>
    ${away && html`<${Button} kind="latest" onClick=${toEnd}>↓ Latest<//>`}
  </div>`;
}
