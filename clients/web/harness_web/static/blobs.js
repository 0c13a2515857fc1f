/** Downloads one of a session's blobs, part by part. */
export async function readBlob(connection, session_id, blob_id, type = "") {
  const parts = [];
  for (let offset = 0, size = 1; offset < size; offset += parts.at(-1).length) {
    const part = await connection.call("blob/read", { session_id, blob_id, offset });
    parts.push(Uint8Array.from(atob(part.data), (character) => character.charCodeAt(0)));
    size = part.size;
  }
  return new Blob(parts, { type });
}

/** Downloads the whole of an event that was truncated to fit a frame. */
export async function wholeEvent(connection, event) {
  const blob = await readBlob(connection, event.session_id, event.whole_blob_id);
  return { ...event, ...JSON.parse(await blob.text()), session_id: event.session_id, whole_blob_id: null };
}
