// The screen for a session's MCP servers: their status, and switches for them and their tools.
import { html } from "../vendor/htm-preact.mjs";
import { useAction, useRequest } from "./hooks.js";
import { Badge, Button, Collapsible, ErrorMessage } from "./parts.js";

const TONES = { ready: "good", starting: "busy", failed: "bad", needs_login: "warn", untrusted: "warn" };
const SOURCES = { settings: "your settings", project: "the project", client: "an editor or script" };

function Server({ server, off, setEnabled }) {
  const { name, source, status, target, problem, tools } = server;
  const toggle = (enabled, tool) =>
    html`<${Button} off=${off} aria-label="Turn ${enabled ? "off" : "on"} ${tool ?? name}"
      onClick=${() => setEnabled({ server: name, tool, enabled: !enabled })}>Turn ${enabled ? "off" : "on"}<//>`;
  const row = (tool) =>
    html`<div class="row" key=${tool.name}>
      <span class="grow path">${tool.name}</span>${!tool.enabled && html`<${Badge}>off<//>`}${toggle(tool.enabled, tool.name)}
    </div>`;
  return html`<section class="card stack server" aria-label=${name}>
    <div class="row wrap">
      <strong class="grow">${name}</strong>
      <${Badge} tone=${TONES[status]}>${status.replace("_", " ")}<//>
      ${status !== "untrusted" && toggle(status !== "off")}
    </div>
    <p class="path">${target} · from ${SOURCES[source] ?? source}</p>
    ${problem && html`<pre>${problem}</pre>`}
    ${tools.length > 0 &&
    html`<${Collapsible} summary="${tools.filter((tool) => tool.enabled).length} of ${tools.length} tools on">
      <div class="stack">${tools.map(row)}</div>
    <//>`}
  </section>`;
}

export function Mcp({ connection, info: { session_id } }) {
  const { servers, warnings, error, loading, reload } = useRequest(connection, "mcp/list", { session_id });
  const action = useAction();
  const setEnabled = (change) => action.run(() => connection.call("mcp/switch", { session_id, ...change }).then(reload));
  const off = loading || action.busy || !connection.online;
  return html`<div class="scroll">
    <div class="page stack">
      <h2>MCP servers</h2>
      <${ErrorMessage} text=${action.error || error} />
      ${warnings?.map((warning) => html`<p class="notice warn">${warning}</p>`)}
      ${servers?.map((server) => html`<${Server} key=${server.name} server=${server} off=${off} setEnabled=${setEnabled} />`)}
      ${servers?.length === 0 && html`<p class="empty">No MCP servers. <code>harness mcp add</code> adds one, and <code>harness import</code> brings yours.</p>`}
      <${Button} off=${off} onClick=${reload}>${loading ? "Checking…" : "Check again"}<//>
    </div>
  </div>`;
}
