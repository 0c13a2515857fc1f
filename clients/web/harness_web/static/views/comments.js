// A comment on a diff's lines, and the bar that lists a session's comments and sends them.
import { rangeLabel } from "../comments.js";
import { plural, relativePath } from "../labels.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";
import { useAction, useWatch } from "./hooks.js";
import { Badge, Button, ErrorMessage, markInvisible } from "./parts.js";

function CommentForm({ comments, comment, onClose }) {
  const box = useRef();
  useLayoutEffect(() => void (box.current.value = comments.all.find(({ id }) => id === comment.id).text), []);
  // The form moves below its range as that grows.
  useLayoutEffect(() => box.current.focus({ preventScroll: true }), [comment.count]);
  useEffect(() => void box.current?.closest(".comment").scrollIntoView({ block: "nearest" }), [comment.count]);
  const onKeyDown = ({ key, ctrlKey, metaKey, isComposing }) => !isComposing && (key === "Escape" || (key === "Enter" && (ctrlKey || metaKey))) && onClose();
  return html`<label>
    Comment on ${rangeLabel(comment)}
    <textarea ref=${box} rows="3" dir="auto" placeholder=${comment.count === 1 ? "For a range, first choose its last line" : ""}
      onInput=${(event) => comments.write(comment.id, event.target.value)} onKeyDown=${onKeyDown}></textarea>
  </label>`;
}

/** With `place`, it names its file and quotes its lines, since they are not above it. `onClose` is for moving the focus. */
export function Comment({ comments, comment, place, editing, onEdit, onClose }) {
  const { id, text, quote, outdated } = comment;
  const close = () => (onClose?.(), onEdit(null));
  const remove = () => (onClose?.(), comments.remove(id));
  return html`<div class="comment stack" role="group" aria-label="Comment, ${rangeLabel(comment)}">
    ${place && html`<p class="path">${markInvisible(place)} ${outdated && html`<${Badge} tone="warn">These lines have changed<//>`}</p>
      <pre class="exact">${markInvisible(quote.join("\n"))}</pre>`}
    ${editing ? html`<${CommentForm} comments=${comments} comment=${comment} onClose=${close} />` : html`<p class="text" dir="auto">${text}</p>`}
    <div class="row wrap">
      <span class="quiet grow">${!editing && `On ${rangeLabel(comment)}`}</span>
      <${Button} kind="small" guard=${id} onClick=${remove}>Delete<//>
      ${editing ? html`<${Button} kind="small" onClick=${close}>Done<//>` : html`<${Button} kind="small" onClick=${() => onEdit(id)}>Edit<//>`}
    </div>
  </div>`;
}

export function CommentsBar({ store, info, comments, root }) {
  useWatch(comments);
  const action = useAction();
  const [open, setOpen] = useState(false);
  const [editing, setEditing] = useState(null);
  const [sent, setSent] = useState(0);
  const status = useRef();
  const toggle = useRef();
  const count = comments.written.length;
  useLayoutEffect(() => void (count ? setSent(0) : status.current?.focus()), [count, sent]);
  const send = () =>
    action.run(async () => {
      setEditing(null);
      await comments.send(root, info.folder);
      setSent(count);
      setOpen(false);
    });
  const listed = comments.all.filter(({ id, text }) => text.trim() || id === editing);
  // The bar comes with the first form, since at the first keystroke it would cover that.
  if (!comments.all.length) {
    return sent > 0 && html`<div class="row">
      <p class="grow" role="status" tabindex="-1" ref=${status}>Sent ${plural(sent, "comment")} as one message.</p>
      <${Button} onClick=${() => store.go("session", info.session_id)}>Open the transcript<//>
    </div>`;
  }
  const item = (comment) =>
    html`<${Comment} key=${comment.id} comments=${comments} comment=${comment} place=${relativePath(comment.path, root)}
      editing=${editing === comment.id} onEdit=${(id) => (comments.edit(null), setEditing(id))} onClose=${() => toggle.current.base.focus()} />`;
  return html`${open && html`<div class="comments" role="group" aria-label="Comments to send">${listed.map(item)}</div>`}
    <${ErrorMessage} text=${action.error} />
    <div class="row spread wrap">
      <${Button} ref=${toggle} aria-expanded=${String(open)} onClick=${() => setOpen(!open)}>Comments<//>
      <${Button} kind="primary" off=${action.busy || !count || !store.connection.online} onClick=${send}>Send ${count ? plural(count, "comment") : ""}<//>
    </div>`;
}
