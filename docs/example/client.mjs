// node client.mjs "a task": runs it in this folder, asks at each approval, and outlasts a lost connection.
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { homedir } from "node:os";
import { createInterface } from "node:readline";
import WebSocket from "ws";

const state = `${process.env.HARNESS_HOME ?? `${homedir()}/.harness`}/state`;
const show = (text) => console.log(text.replace(/[^\P{C}\n\t]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`));
const [key, waiting] = [randomUUID(), new Map()];
let [socket, session_id, after, ids, asking] = [null, null, 0, 0, null];

function call(method, params) {
  socket.send(JSON.stringify({ jsonrpc: "2.0", id: ++ids, method, params }));
  return new Promise((resolve, reject) => waiting.set(ids, { resolve, reject }));
}

function open() {
  execFileSync("harness", ["daemon", "start"], { stdio: "ignore" });
  const address = JSON.parse(readFileSync(`${state}/daemon.json`, "utf8"));
  socket = new WebSocket("ws://localhost/rpc", { createConnection: () => connect(address.socket) });
  socket.on("open", () => join().catch(fail)).on("close", () => setTimeout(open, 500)).on("error", () => {});
  socket.on("message", (data) => {
    const { id, method, params, result, error } = JSON.parse(data);
    if (method === "session/event") hear(params);
    if (method === "session/changed" && params.deleted) fail({ message: "The session was deleted." });
    if (id) error ? waiting.get(id).reject(error) : waiting.get(id).resolve(result);
    waiting.delete(id);
  });
}

// All of this is safe to repeat: a key stores nothing twice, and `after` leaves no gap.
async function join() {
  const token = readFileSync(`${state}/token`, "utf8");
  await call("initialize", { token, protocol: 1, client: { name: "example" } });
  ({ session_id } = await call("session/create", { folder: process.cwd(), env: process.env, key }));
  await call("session/configure", { session_id, offer_env: process.env });
  await call("session/subscribe", { session_id, after });
  await call("session/send", { session_id, text: process.argv[2], key });
  if (asking?.decision) await answer(asking);
}

function hear(event) {
  after = event.seq;
  if (event.type === "assistant_message" && event.text) show(event.text);
  if (event.type === "approval_requested") ask(event);
  if (event.type === "approval_resolved") {
    asking = null;
    show(`${event.decision}, by ${event.by?.client ?? "the daemon"}`);
  }
  if (event.type === "turn_paused" && !event.stop_reason.startsWith("awaiting")) fail(event);
  if (event.type === "turn_ended") event.error ? fail(event.error) : process.exit(0);
}

function ask(request) {
  if (request.whole_blob_id) return show(`Too long to show. Run: harness attach ${session_id}`);
  asking = { approval_id: request.approval_id };
  show(`${request.preview.text}\n${request.reason}\nAllow? (y/n)`);
}

createInterface({ input: process.stdin }).on("line", (line) => {
  if (!asking) return;
  asking.decision = line === "y" ? "allow" : "deny";
  if (socket.readyState === WebSocket.OPEN) answer(asking);
});

// A conflict means that another answer came first.
const answer = (params) => call("approval/resolve", params).catch((error) => error.code === -32005 || fail(error));

function fail({ message }) {
  show(message);
  process.exit(1);
}

open();
