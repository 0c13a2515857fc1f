// A list of approvals. An answered card keeps its place until the user pauses, so none slides under a finger.
import { html, useLayoutEffect, useRef } from "../vendor/htm-preact.mjs";
import { Approval } from "./approval.js";
import { whenQuiet } from "./guards.js";

const CONFIRM_MS = 2000;
const TOUCHES = ["pointerdown", "touchmove", "wheel"];

/** Finds the card to scroll to: the first pending one after an answered card that crosses the top of the screen. */
function nextCard() {
  for (const card of document.querySelectorAll(".approval.answered")) {
    const edge = card.closest(".scroll").getBoundingClientRect().top;
    const { top, bottom } = card.getBoundingClientRect();
    if (top >= edge || bottom <= edge) continue;
    const cards = [...card.parentElement.querySelectorAll(".approval")];
    return cards.slice(cards.indexOf(card)).find((each) => each.matches(":not(.answered)"));
  }
}

/**
 * Draws approval cards, and calls `onShow` with each that appears. `sessionId` is set in a transcript, whose
 * scrolling would bring a new card to an answered one's place, so there new cards wait until those have left.
 */
export function Cards({ store, approvals, sessionId, linkedId, onShow }) {
  const shown = useRef(new Map()).current;
  const next = useRef();
  const answered = () => [...shown.keys()].filter((id) => !store.approvals.has(id));
  const confirming = answered().length;
  for (const each of approvals) {
    if (shown.has(each.approval_id) || !(sessionId && confirming)) shown.set(each.approval_id, each);
  }

  function dropAnswered() {
    next.current = nextCard();
    for (const id of answered()) shown.delete(id);
    store.cardsMoved();
  }
  useLayoutEffect(() => {
    if (confirming) return whenQuiet(CONFIRM_MS, TOUCHES, dropAnswered);
    next.current?.scrollIntoView();
    next.current = null;
  }, [confirming]);

  const outcome = (id) => store.answered.find((each) => each.approval_id === id)?.outcome ?? "No longer waiting";
  return [...shown].map(
    ([id, each]) => html`<${Approval} key=${id} store=${store} approval=${each} onShow=${onShow}
      withTask=${each.session_id !== sessionId} linked=${id === linkedId}
      outcome=${store.approvals.has(id) ? "" : outcome(id)} />`,
  );
}
