// The app's addresses: `#screen=id`, then `&machine=ADDRESS` unless the daemon is the page's own.

/** Makes the link to a screen of the connection's machine. The id is encoded, so it cannot name another machine. */
export function linkTo(connection, screen, id = "", more = {}) {
  const { machine } = connection;
  const rest = new URLSearchParams({ ...more, ...(machine && { machine }) }).toString();
  return `#${screen}${id ? `=${encodeURIComponent(id)}` : ""}${rest && `&${rest}`}`;
}

/** Reads a link's `screen`, `id`, `machine` and any further parameters. */
export function parseRoute(fragment) {
  const [[screen, id] = ["inbox", ""], ...more] = new URLSearchParams(fragment.slice(1));
  return { machine: "", ...Object.fromEntries(more), screen, id };
}
