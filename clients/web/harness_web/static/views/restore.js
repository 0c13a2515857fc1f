// Runs an undo, redo or rewind, and asks first if the daemon is uncertain who made a change.
import { workingFolder } from "../labels.js";
import { fetchEvent, UNCERTAIN } from "../rewinding.js";
import { html, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";
import { Diff } from "./diff.js";
import { useAction } from "./hooks.js";
import { Button, ErrorMessage, FileList } from "./parts.js";

// After one of these, the same request would take back something else.
const MOVES = ["turn_started", "undone", "redone", "rewound"];

function UncertainQuestion({ paths, diff, folder, off, onAnswer, onCancel }) {
  const box = useRef();
  useLayoutEffect(() => {
    box.current.focus({ preventScroll: true });
    box.current.scrollIntoView({ block: "start" });
  }, []);
  const answer = (uncertain, label, kind) =>
    html`<${Button} kind=${kind} off=${off} guard=${uncertain} onClick=${() => onAnswer(uncertain)}>${label}<//>`;
  return html`<div class="stack uncertain" role="alertdialog" aria-label="Uncertain changes" tabindex="-1" ref=${box}>
    <div class="notice warn">${UNCERTAIN} Nothing has been touched yet.<${FileList} paths=${paths} folder=${folder} /></div>
    ${diff && html`<${Diff} text=${diff} />`}
    <div class="row wrap">
      <${Button} onClick=${onCancel}>Cancel<//>
      ${answer("leave", "Only the rest")} ${answer("restore", "Take these back too", "danger")}
    </div>
  </div>`;
}

/**
 * Gives `run(method, params)`, whether its buttons must be `off`, and a `view` of its question or error.
 * `onDone` gets the event, or null if there was nothing to do. `onStale` is called if what was shown is out of date.
 * A button's `guard` should be `lastMove`.
 */
export function useRestore({ connection, feed, info, onDone, onStale }) {
  const { session_id, status } = info;
  const action = useAction();
  const [question, setQuestion] = useState(null);
  const lastMove = feed.events.findLast(({ type }) => MOVES.includes(type))?.seq;
  const blocked = action.busy || !connection.online || status === "running";

  const run = (method, params) =>
    action.run(async () => {
      setQuestion(null);
      try {
        const { seq } = await connection.call(method, { session_id, ...params });
        onDone?.(seq && (await fetchEvent(connection, session_id, seq)));
      } catch (error) {
        if (error.data?.kind === "stale") onStale?.();
        if (error.data?.kind !== "uncertain") throw error;
        setQuestion({ method, params: { ...params, version: error.data.version }, paths: error.data.paths, diff: error.data.diff });
      }
    });

  const view = question
    ? html`<${UncertainQuestion} paths=${question.paths} diff=${question.diff} folder=${workingFolder(info)} off=${blocked}
        onCancel=${() => setQuestion(null)} onAnswer=${(uncertain) => run(question.method, { ...question.params, uncertain })} />`
    : html`<${ErrorMessage} text=${action.error} />`;
  return { run, view, lastMove, asking: Boolean(question), off: blocked || Boolean(question) };
}
