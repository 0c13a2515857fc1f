// Takes what is pasted into the message box, or dropped on the page.
import { relativePath, workingFolder } from "../labels.js";
import { findMentions, mentionOf } from "../mentions.js";
import { useEffect, useState } from "../vendor/htm-preact.mjs";

const LONG_PASTE_LINES = 8;
const LONG_PASTE_CHARACTERS = 1500;
// What VS Code's explorer and tabs drag, in place of files.
const EDITOR_FILES = "application/vnd.code.uri-list";

export function paste(draft, event) {
  const { files, types } = event.clipboardData;
  const text = event.clipboardData.getData("text/plain");
  // A spreadsheet or word processor copies a picture of its text too. The text is what was meant.
  if (files.length && !(text && types.includes("text/html"))) {
    event.preventDefault();
    draft.attach([...files]);
  } else if (text.trimEnd().split("\n").length > LONG_PASTE_LINES || text.length > LONG_PASTE_CHARACTERS) {
    // Names in a pasted log attach nothing. The text itself arrives with the next input event.
    draft.message = { ...draft.message, ignored: [...draft.message.ignored, ...findMentions(text)] };
  }
}

/** Attaches files that are dropped anywhere on the page. Returns whether some are being dragged over it. */
export function useDrop(draft, info) {
  const [dragging, setDragging] = useState(false);
  useEffect(() => {
    const listening = new AbortController();
    function on(type, handle) {
      function listener(event) {
        if (!event.dataTransfer.types.some((each) => each === "Files" || each === EDITOR_FILES)) return;
        event.preventDefault();
        // An editor that saw the drag would take the drop for itself.
        event.stopPropagation();
        handle(event);
      }
      document.addEventListener(type, listener, { signal: listening.signal });
    }
    on("dragenter", () => setDragging(true));
    on("dragover", () => setDragging(true));
    on("dragleave", ({ relatedTarget }) => relatedTarget || setDragging(false));
    on("drop", ({ dataTransfer }) => {
      setDragging(false);
      if (dataTransfer.files.length) return draft.attach([...dataTransfer.files]);
      const uris = dataTransfer.getData(EDITOR_FILES).split(/\r?\n/).filter((each) => /^(file|vscode-remote):/.test(each));
      const paths = uris.map((uri) => decodeURIComponent(new URL(uri).pathname));
      const mentions = paths.map((path) => `${mentionOf(relativePath(relativePath(path, workingFolder(info)), info.folder))} `);
      draft.edit({ text: draft.message.text.replace(/\S$/, "$& ") + mentions.join("") });
    });
    return () => listening.abort();
  }, [info.folder]);
  return dragging;
}
