// A session's background jobs: the Jobs tab, and the bar of running ones above the transcript.
import { formatAge } from "../figures.js";
import { jobState } from "../labels.js";
import { linkTo } from "../routes.js";
import { html, useEffect, useState } from "../vendor/htm-preact.mjs";
import { useAction, useClock, useFollow } from "./hooks.js";
import { Badge, Button, Collapsible, ErrorMessage, markInvisible } from "./parts.js";

const POLL_MS = 1000;
const OUTPUT_KEPT = 64_000;
const IN_BAR = 2;

export const isRunning = (job) => job.state === "running";
// Numbers start again when the daemon does.
const keyOf = (job) => `${job.number} ${job.started}`;
const portsOf = (job) => job.ports.map(({ port }) => port).sort((a, b) => a - b);
// A progress bar redraws its line after a carriage return.
const redrawn = (text) => text.split("\n").map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");

/** Opens a job's port in a new tab. A link works once, so each click fetches its own. */
async function openPreview(connection, params) {
  if (connection.editor) return connection.editor.openPreview(params);
  // A pop-up blocker allows a tab only during the click, which is before the link is known.
  const tab = window.open("", "_blank");
  if (!tab) throw new Error("The browser blocked the new tab. Allow pop-ups for this site, and try again.");
  // The job's page must not be able to reach or navigate this one.
  tab.opener = null;
  try {
    const url = new URL((await connection.call("job/preview", params)).url);
    // Until it has moved, the tab has this page's origin, in which a `javascript:` address would run.
    if (!/^https?:$/.test(url.protocol) || url.origin === location.origin) throw new Error("The daemon gave an address that is not a preview's.");
    tab.location.replace(url);
  } catch (error) {
    tab.close();
    throw error;
  }
}

/** A port: a button that opens it, or plain text for a device that may not. */
function Port({ connection, action, job: { session_id, number }, port }) {
  if (!connection.may("job/preview")) return html`<${Badge}>port ${port}<//>`;
  return html`<${Button} kind="primary" off=${action.busy || !connection.online}
    onClick=${() => action.run(() => openPreview(connection, { session_id, number, port }))}>Open port ${port}<//>`;
}

/** Reads a job's output, and more of it every second while the job runs and the page is in view. */
function useOutput(connection, { session_id, number }) {
  const [output, setOutput] = useState({ text: "", end: 0 });
  useEffect(() => {
    if (!connection.online) return;
    let { text, end, cut } = output;
    let timer;
    let closed = false;
    async function read() {
      if (document.hidden) return (timer = setTimeout(read, POLL_MS));
      const more = await connection.call("job/output", { session_id, number, after: end }).catch((error) => ({ error }));
      if (closed) return;
      if (more.error) return setOutput({ text, end, cut, loaded: true, error: more.error.message });
      const whole = (more.skipped ? "" : text) + more.text;
      cut ||= more.skipped > 0 || whole.length > OUTPUT_KEPT;
      [text, end] = [whole.slice(-OUTPUT_KEPT), more.end];
      setOutput({ text, end, cut, loaded: true });
      if (more.running) timer = setTimeout(read, POLL_MS);
    }
    read();
    return () => ((closed = true), clearTimeout(timer));
  }, [connection.online]);
  return output;
}

function Output({ connection, job }) {
  const { text, cut, loaded, error } = useOutput(connection, job);
  const { box } = useFollow();
  // After a cut, the first line has lost its start.
  const shown = redrawn(cut ? text.replace(/^[^\n]*\n(?=.)/s, "") : text);
  return html`<${ErrorMessage} text=${error} />
    ${cut && html`<p class="note">Earlier output is left out.</p>`}
    <div class="output" role="group" aria-label="Output of job ${job.number}" tabindex="0" ref=${box}>
      <pre>${shown || (loaded ? "The job has printed nothing." : "Loading…")}</pre>
    </div>`;
}

function JobCard({ connection, job }) {
  const action = useAction();
  const { session_id, number } = job;
  const [label, tone] = jobState(job);
  const stop = () => action.run(() => connection.call("job/stop", { session_id, number }));
  return html`<section class="card stack job" aria-label="Job ${number}">
    <div class="row wrap">
      <strong>Job ${number}</strong>
      <${Badge} tone=${tone}>${label}<//>
      <span class="quiet">started ${formatAge(job.started)} ago${job.parent_id && " by a subagent"}</span>
    </div>
    <pre class="exact command">${markInvisible(job.command)}</pre>
    ${isRunning(job) &&
    html`<div class="row wrap">
      ${portsOf(job).map((port) => html`<${Port} key=${port} connection=${connection} action=${action} job=${job} port=${port} />`)}
      ${connection.may("job/stop") &&
      html`<${Button} kind="danger" off=${action.busy || !connection.online} onClick=${stop}>Stop<//>`}
    </div>`}
    <${ErrorMessage} text=${action.error} />
    <${Collapsible} summary="Output"><${Output} connection=${connection} job=${job} /><//>
  </section>`;
}

export function Jobs({ connection, feed }) {
  useClock(1000);
  const jobs = (feed.jobs ?? []).toReversed().sort((a, b) => isRunning(b) - isRunning(a));
  return html`<div class="scroll">
    <div class="page stack">
      ${jobs.map((job) => html`<${JobCard} key=${keyOf(job)} connection=${connection} job=${job} />`)}
      ${!jobs.length && html`<p class="empty">${feed.jobs ? "This session has no background jobs." : "Loading…"}</p>`}
    </div>
  </div>`;
}

function BarRow({ store, job, href }) {
  const { connection } = store;
  useClock(1000);
  const action = useAction();
  const [port] = portsOf(job);
  return html`<div class="row">
      <a class="grow row" href=${href}>
        <strong>Job ${job.number}</strong><code class="clip">${markInvisible(job.command)}</code>
        <span class="quiet">${formatAge(job.started)}</span>
      </a>
      ${port && html`<${Port} connection=${connection} action=${action} job=${job} port=${port} />`}
    </div>
    <${ErrorMessage} text=${action.error} />`;
}

export function RunningJobs({ store, feed, info }) {
  // The bar has little room, so the latest jobs that can be opened come first.
  const jobs = (feed.jobs ?? []).filter(isRunning).reverse().sort((a, b) => !a.ports.length - !b.ports.length);
  if (!jobs.length) return null;
  const href = linkTo(store.connection, "jobs", info.session_id);
  return html`<section class="running-jobs" aria-label="Running jobs">
    ${jobs.slice(0, IN_BAR).map((job) => html`<${BarRow} key=${keyOf(job)} store=${store} job=${job} href=${href} />`)}
  </section>`;
}
