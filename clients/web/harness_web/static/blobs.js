import { checked, MALFORMED } from "./shapes.js";

const MAX_BYTES = 128 * 1024 * 1024;
// Opened in a tab, a blob has this page's origin, so it must never be HTML or SVG.
const IMAGE = /^image\/(png|jpeg|gif|webp)$/;

/** Downloads one of a session's blobs, part by part. */
export async function readBlob(connection, session_id, blob_id, type = "") {
  const parts = [];
  for (let offset = 0, size = 1; offset < size; offset += parts.at(-1).length) {
    const part = await connection.call("blob/read", { session_id, blob_id, offset });
    parts.push(Uint8Array.from(atob(part.data), (character) => character.charCodeAt(0)));
    size = part.size;
    if (size > MAX_BYTES || (offset < size && !parts.at(-1).length)) throw new Error(MALFORMED);
  }
  return new Blob(parts, { type: IMAGE.test(type) ? type : "application/octet-stream" });
}

/** Downloads the whole of an event that was truncated to fit a frame. */
export async function wholeEvent(connection, event) {
  const blob = await readBlob(connection, event.session_id, event.whole_blob_id);
  return checked("whole event", { ...event, ...JSON.parse(await blob.text()), session_id: event.session_id, whole_blob_id: null });
}
