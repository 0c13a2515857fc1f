// Keeps a tap from approving or destroying something that the user has not seen.
import { html, useEffect, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";
import { Button } from "./parts.js";

/** Calls `done` once none of the `events` has happened for `ms`. Returns a function that cancels it. */
export function whenQuiet(ms, events, done) {
  const listening = new AbortController();
  let timer;
  function cancel() {
    clearTimeout(timer);
    listening.abort();
  }
  function restart() {
    clearTimeout(timer);
    timer = setTimeout(() => (cancel(), done()), ms);
  }
  for (const type of events) addEventListener(type, restart, { capture: true, passive: true, signal: listening.signal });
  restart();
  return cancel;
}

/** Whether the element has been on screen since `content` last changed. */
export function useSeen(element, content) {
  const [seen, setSeen] = useState(null);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) => entries.some((each) => each.isIntersecting) && setSeen({ content }));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, [content]);
  return seen !== null && seen.content === content;
}

/** A confirmation before something is destroyed. `children` say what that is. */
export function Confirm({ label, off = false, onKeep, onConfirm, children }) {
  const box = useRef();
  // The button that asked may have gone, and the keyboard's place with it.
  useLayoutEffect(() => void (document.activeElement === document.body && box.current.querySelector(".answers button").focus()), []);
  return html`<div class="stack" role="alertdialog" aria-label=${label} ref=${box}>
    ${children}
    <div class="answers">
      <${Button} onClick=${onKeep}>Keep<//>
      <${Button} kind="danger" off=${off} onClick=${onConfirm}>${label}<//>
    </div>
  </div>`;
}
