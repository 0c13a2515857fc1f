// What the message box shows above its text: chips for what goes with the next message, and messages not yet sent.
import { isImage } from "../attachments.js";
import { loadBlob } from "../storage.js";
import { html, useEffect, useState } from "../vendor/htm-preact.mjs";
import { Button, markInvisible } from "./parts.js";

function Thumbnail({ id }) {
  const [url, setUrl] = useState(null);
  useEffect(() => {
    const made = loadBlob(id).then((blob) => blob && URL.createObjectURL(blob));
    made.then(setUrl);
    return () => made.then((each) => each && URL.revokeObjectURL(each));
  }, [id]);
  return url ? html`<img src=${url} alt="" onError=${() => setUrl(null)} />` : null;
}

/** Shows the host's chips, as `Store.hostChips` describes them, and then the draft's attachments. */
export function Chips({ chips, draft }) {
  const own = draft.message.attachments.map((each) => {
    return { label: each.name, image: isImage(each) && each.id, remove: () => draft.detach(each) };
  });
  if (!chips.length && !own.length) return null;
  return html`<ul class="chips" aria-label="Attached">
    ${[...chips, ...own].map(
      ({ label, title, image, remove, restore }) => html`<li class=${restore && "off"} title=${title ?? label}>
        ${image && html`<${Thumbnail} id=${image} />`}
        <span class="clip">${markInvisible(label)}</span>
        <button type="button" aria-label="${restore ? "Attach" : "Remove"} ${label}" onClick=${() => (restore ?? remove)()}>${restore ? "+" : "×"}</button>
      </li>`,
    )}
  </ul>`;
}

export function Outbox({ draft, online }) {
  if (!draft.outbox.length) return null;
  function row(entry) {
    const words = [entry.text, ...entry.attachments.map(({ name }) => name)].filter(Boolean).join(" · ");
    if (!entry.problem) return html`<p class="quiet clip" key=${entry.key}>Sending: ${words}</p>`;
    return html`<div class="notice bad" role="alert" key=${entry.key}>
      <p class="clip"><strong>${entry.uncertain ? "Perhaps not sent: " : "Not sent: "}</strong>${words}</p>
      <p>${entry.problem}</p>
      <div class="actions">
        <${Button} off=${!online} onClick=${() => draft.send(entry)}>Retry<//>
        <${Button} onClick=${() => draft.reopen(entry)}>Edit<//>
        <${Button} onClick=${() => draft.discard(entry)}>Discard<//>
      </div>
    </div>`;
  }
  return html`<div class="outbox">${draft.outbox.map(row)}</div>`;
}
