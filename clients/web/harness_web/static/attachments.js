// The images and text files that a user pastes, drops or picks. Their contents stay in the browser until they are sent.
import { loadBlob, saveBlob } from "./storage.js";

export const MAX_ATTACHED = 20;
// In base64, these must fit one of the daemon's 32 MiB frames.
const MAX_TOTAL_BYTES = 20_000_000;
const MAX_TEXT_BYTES = 100_000;
const IMAGE_TYPES = /^image\/(png|jpeg|gif|webp|bmp|tiff)$/;

/** Refuses a file that would take a message, which has `others`, past a limit. It reads nothing. */
export function checkRoom(file, others) {
  const refuse = (why) => {
    throw new Error(`${file.name} was not attached. ${why}`);
  };
  if (others.length >= MAX_ATTACHED) refuse(`A message takes ${MAX_ATTACHED} attachments. Send the rest in another.`);
  const texts = [file, ...others].filter((each) => !isImage(each));
  if (!isImage(file) && sizeOf(texts) > MAX_TEXT_BYTES) {
    refuse("A message takes PNG, JPEG, GIF, WebP, BMP and TIFF images, and 100 kB of text files. Name a file of the project with @.");
  }
  if (sizeOf([file, ...others]) > MAX_TOTAL_BYTES) refuse("A message takes 20 MB of images. Scale it down, or send it in another.");
}

export const isImage = ({ type }) => IMAGE_TYPES.test(type);
const sizeOf = (files) => files.reduce((sum, { size }) => sum + size, 0);

/** Stores a copy of a file, since the original may change or go. Returns what a draft keeps of it. */
export async function keepFile(file, id) {
  const { name, type, size } = file;
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Error(`${name} cannot be read. If it is a folder, name it with @.`);
  });
  if (!size) throw new Error(`${name} was not attached, since it is empty.`);
  if (!isImage(file) && !isText(bytes)) {
    throw new Error(`${name} was not attached. It is neither UTF-8 text nor a PNG, JPEG, GIF, WebP, BMP or TIFF image.`);
  }
  saveBlob(id, new Blob([bytes], { type }));
  return { id, name, type, size };
}

function isText(bytes) {
  try {
    return !new TextDecoder("utf-8", { fatal: true }).decode(bytes).includes("\0");
  } catch {
    return false;
  }
}

function toBase64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.indexOf(",") + 1));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

/** Reads attachments into the `images` and `context` of `session/send`. */
export async function uploadsOf(attachments) {
  const uploads = { images: [], context: [] };
  for (const { id, name, type } of attachments) {
    const blob = await loadBlob(id);
    if (!blob) throw new Error(`The browser no longer has ${name}. Remove it, and attach it again.`);
    if (isImage({ type })) uploads.images.push({ data: await toBase64(blob) });
    else uploads.context.push({ path: name, text: await blob.text(), untitled: true });
  }
  return uploads;
}
