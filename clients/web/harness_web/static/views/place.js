// Where a transcript is scrolled to: a search's match, its start or end, or where it was before Back.
import { rangesOf } from "../matches.js";
import { Scrollback } from "../scrollback.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../vendor/htm-preact.mjs";
import { useWatch } from "./hooks.js";

const END = { seq: 0 };
const START = { seq: 1, start: true };
/** By entry in the browser's history: the `seq` of the row at the top, and its `offset` from there. */
const places = new Map();

/** Goes before each row, so that the row can be found in the page whatever it is drawn as. */
export const Anchor = ({ seq, match }) => html`<i hidden data-seq=${seq} class=${match ? "match" : null}></i>`;

/** Lists the rows that are drawn, as `[seq, element]`. */
function drawnRows(box) {
  const anchors = [...box.querySelectorAll(".transcript > [data-seq]")];
  return anchors.map((each) => [Number(each.dataset.seq), each.nextElementSibling]).filter(([, row]) => row && !row.hidden);
}

const offsetIn = (box, element) => element.getBoundingClientRect().top - box.getBoundingClientRect().top;

function topRow(box) {
  const [seq, row] = drawnRows(box).find(([, row]) => offsetIn(box, row) + row.offsetHeight > 0) ?? [];
  return row ? { seq, offset: offsetIn(box, row) } : START;
}

function scrollToRow(box, { seq, offset }) {
  const [, row] = drawnRows(box).find(([each]) => each >= seq) ?? [];
  if (row) box.scrollTop += offsetIn(box, row) - offset;
}

/** Marks the query's words in the matching row, and returns the first of them, or else the row. */
function markMatch(box, query, event) {
  const row = box.querySelector("i.match + :not([hidden])");
  const ranges = row ? rangesOf(row, query) : [];
  CSS.highlights?.set("match", new Highlight(...ranges));
  // A call's heading is clipped, and its arguments come before a result that matched.
  const elsewhere = event?.type === "tool_result" ? "summary, .output.quiet" : "summary";
  return ranges.find(({ startContainer }) => !startContainer.parentElement.closest(elsewhere)) ?? row;
}

function scrollToMatch(box, match) {
  // A call's output scrolls in a box of its own.
  for (const each of [match.startContainer?.parentElement.closest(".output"), box]) {
    if (each) each.scrollTop += offsetIn(each, match) - each.clientHeight / 3;
  }
}

/** Chooses the events to draw, and scrolls the box of `follow`, from `useFollow`, once they are drawn. */
export function usePlace({ connection, route }, feed, session_id, follow) {
  const scrollback = useMemo(() => new Scrollback(connection, feed, session_id), []);
  useWatch(scrollback);
  const at = /^[1-9]\d{0,14}$/.test(route.at) ? Number(route.at) : 0;
  const [wanted, setWanted] = useState(() => places.get(route.entry) ?? (at ? { seq: at, match: true } : END));
  const [reached, setReached] = useState(wanted === END ? END : null);
  const [error, setError] = useState("");

  useLayoutEffect(() => {
    if (wanted === reached) return;
    setError("");
    scrollback.moveTo(wanted.seq).then((moved) => moved && setReached(wanted), (failure) => setError(failure.message));
  }, [wanted, connection.online]);

  useLayoutEffect(() => {
    const box = follow.box.current;
    // A transcript opens at its end by itself, or at the title of a long approval.
    if (!reached || reached === END) return;
    if (!reached.seq) return void follow.toEnd();
    const match = at && markMatch(box, route.q ?? "", scrollback.events.find(({ seq }) => seq === at));
    follow.stopFollowing();
    if (reached.start) box.scrollTop = 0;
    else if (reached.match && match) scrollToMatch(box, match);
    else scrollToRow(box, { offset: 0, ...reached });
    box.dispatchEvent(new Event("scroll"));
  }, [reached]);

  // Older rows go in above, and what the user was reading stays where it was.
  const kept = useRef(null);
  const { events } = scrollback;
  useLayoutEffect(() => {
    if (kept.current) scrollToRow(follow.box.current, kept.current);
    kept.current = null;
  }, [events[0]?.seq]);
  useLayoutEffect(() => void (at && markMatch(follow.box.current, route.q ?? "")), [events]);

  // Someone who sends a message from an earlier part wants to see the reply.
  const sent = feed.events.findLast(({ type, by }) => type === "user_message" && by?.device_id === connection.me?.device_id)?.seq;
  const opened = useRef(feed.events.at(-1).seq);
  useLayoutEffect(() => void (scrollback.past && sent > opened.current && setWanted({ ...END })), [sent]);

  const [scrolled, setScrolled] = useState(false);
  useLayoutEffect(() => {
    const box = follow.box.current;
    function remember() {
      setScrolled(box.scrollTop > box.clientHeight / 2);
      const atEnd = !scrollback.past && box.scrollHeight - box.scrollTop - box.clientHeight < 40;
      if (route.entry && drawnRows(box).length) places.set(route.entry, atEnd ? END : topRow(box));
      if (kept.current) kept.current = topRow(box);
    }
    box.addEventListener("scroll", remember);
    return () => box.removeEventListener("scroll", remember);
  }, []);

  const hasOlder = Boolean(reached) && events[0]?.seq > 1;
  return {
    at,
    error,
    hasOlder,
    loading: !reached,
    past: Boolean(scrollback.past),
    events,
    laterRewinds: scrollback.past ? scrollback.laterRewinds.filter(({ seq }) => seq > events.at(-1).seq) : [],
    pastStart: hasOlder || scrolled,
    toStart: () => setWanted({ ...START }),
    toEnd: () => setWanted({ ...END }),
    loadOlder() {
      follow.stopFollowing();
      kept.current = topRow(follow.box.current);
      return scrollback.loadOlder();
    },
    loadNewer() {
      follow.stopFollowing();
      return scrollback.loadNewer();
    },
  };
}
