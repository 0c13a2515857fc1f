// Reads pairing links, and exchanges their codes for tokens.
import { Rpc } from "./rpc.js";

export const OWN_ADDRESS = new URL(".", location.href).href;

const CODE = /^[\w-]{12,14}$/;
const isLoopback = ({ hostname }) => /^(localhost|127\.[\d.]+|\[::1\])$|\.localhost$/.test(hostname);

/** Reads a code of the page's own daemon, or any daemon's link, and the name that may follow it. */
export function parseLink(line, secure = location.protocol === "https:") {
  const [link, ...words] = line.trim().split(/\s+/);
  const name = words.join(" ");
  if (CODE.test(link)) return { machine: "", code: link, name };
  const url = URL.canParse(link) ? new URL(link) : null;
  const code = url && new URLSearchParams(url.hash.slice(1)).get("code");
  if (!code || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new Error("That is not a pairing link. Paste the whole one that harness pair printed, with its #code=.");
  }
  if (secure && url.protocol === "http:" && !isLoopback(url)) {
    throw new Error(
      `This page uses https, so the browser will not let it reach ${url.host} over plain http. ` +
        "Put that daemon behind TLS and set its server.public_url, or reach it through a tunnel to 127.0.0.1.",
    );
  }
  const address = `${url.origin}${url.pathname.replace(/\/*$/, "/")}`;
  return { machine: address === OWN_ADDRESS ? "" : address, code, name };
}

/** Calls `device/peek` or `device/claim`. A failure's message says what to do. */
export async function sendCode(method, { machine, code }) {
  const rpc = new Rpc(machine || OWN_ADDRESS);
  const deadline = setTimeout(() => rpc.close(), 15_000);
  try {
    return await rpc.call(method, { code });
  } catch (error) {
    if (error.code || !machine) throw error;
    const why = rpc.fault || "Its daemon does not answer. Check the address and its certificate, and that it runs. An older Harness admits no other page, and must be upgraded.";
    throw new Error(why, { cause: error });
  } finally {
    clearTimeout(deadline);
    rpc.close();
  }
}
