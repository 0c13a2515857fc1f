// A list of approvals. An answered card keeps its place until the user pauses, so none slides under a finger.
import { linkTo } from "../routes.js";
import { html, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";
import { Approval } from "./approval.js";
import { whenQuiet } from "./guards.js";
import { Contained } from "./machine.js";

const CONFIRM_MS = 2000;
const TOUCHES = ["pointerdown", "touchmove", "wheel"];

const keyOf = ({ store, approval }) => linkTo(store.connection, "approval", approval.approval_id);
const isPending = ({ store, approval }) => store.approvals.has(approval.approval_id);

/** Finds the card to scroll to: the first pending one after an answered card that crosses the top of the screen. */
function nextCard() {
  for (const card of document.querySelectorAll(".approval.answered:not(.kept)")) {
    const edge = card.closest(".scroll").getBoundingClientRect().top;
    const { top, bottom } = card.getBoundingClientRect();
    if (top >= edge || bottom <= edge) continue;
    const cards = [...card.parentElement.querySelectorAll(".approval")];
    return cards.slice(cards.indexOf(card)).find((each) => each.matches(":not(.answered)"));
  }
}

/**
 * Draws approval cards, and calls `onShow` with each that appears. They are the `approvals` of one `store`, or `entries`
 * that each name their own. `sessionId` is set in a transcript, whose
 * scrolling would bring a new card to an answered one's place, so there new cards wait until those have left.
 */
export function Cards({ store, approvals, entries = approvals.map((approval) => ({ store, approval })), sessionId, onShow }) {
  const shown = useRef(new Map()).current;
  const next = useRef();
  // The cards whose outcome the user did not expect, which stay until they are dismissed.
  const kept = useRef(new Set()).current;
  const [, redraw] = useState();
  const answered = () => [...shown.keys()].filter((key) => !isPending(shown.get(key)) && !kept.has(key));
  const confirming = answered().length;
  for (const each of entries) {
    if (shown.has(keyOf(each)) || !(sessionId && (confirming || kept.size))) shown.set(keyOf(each), each);
  }

  function dropAnswered() {
    next.current = nextCard();
    const stores = new Set([...shown.values()].map((each) => each.store));
    for (const key of answered()) shown.delete(key);
    for (const each of stores) each.changed();
  }
  useLayoutEffect(() => {
    if (confirming) return whenQuiet(CONFIRM_MS, TOUCHES, dropAnswered);
    next.current?.scrollIntoView();
    next.current = null;
  }, [confirming]);

  function keep(key, wanted) {
    if (kept.has(key) === wanted) return;
    if (wanted) kept.add(key);
    else kept.delete(key);
    redraw({});
  }
  function dismiss(key) {
    shown.delete(key);
    keep(key, false);
  }
  const more = entries.some((each) => !shown.has(keyOf(each)));
  return [...shown].map(
    ([key, each]) => html`<${Contained} key=${key} connection=${each.store.connection}><${Approval} store=${each.store} approval=${each.approval} onShow=${onShow}
      withTask=${each.approval.session_id !== sessionId} more=${more}
      onKeep=${(wanted) => keep(key, wanted)} onDismiss=${() => dismiss(key)} /><//>`,
  );
}
