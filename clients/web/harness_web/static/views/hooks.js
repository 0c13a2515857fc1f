// The Preact hooks that several screens use.

import { UNREACHABLE } from "../advice.js";
import { reconnections } from "../observable.js";
import { toast } from "../toast.js";
import { useEffect, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";

// The least time between two fetches of a live screen.
const LIVE_MS = 1000;

/** Redraws the view when an Observable changes. */
export function useWatch(observable) {
  const [, setCount] = useState(0);
  useLayoutEffect(() => observable.watch(() => setCount((count) => count + 1)), [observable]);
}

/** Redraws the view every `ms`, to keep relative times current. Returns the time of the last tick. */
export function useClock(ms = 30_000) {
  const [now, setNow] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), ms);
    return () => clearInterval(timer);
  }, [ms]);
  return now;
}

/** Tracks a button's async work. `run(work)` is ignored while `busy`, and puts a failure's message in `error`. */
export function useAction() {
  const [state, setState] = useState({ busy: false, error: "" });
  const running = useRef(false);
  const gone = useRef(false);
  useLayoutEffect(() => () => (gone.current = true), []);
  useLayoutEffect(() => reconnections.watch(() => setState((now) => (now.error === UNREACHABLE ? { ...now, error: "" } : now))), []);
  async function run(work) {
    if (running.current) return;
    running.current = true;
    setState({ busy: true, error: "" });
    let error = "";
    try {
      await work();
    } catch (failure) {
      error = failure.message;
    }
    running.current = false;
    // The view that would show the error has left the screen.
    if (error && gone.current) toast(error);
    setState({ busy: false, error });
  }
  return { ...state, run };
}

/**
 * Loads a screen's data, or an `error`, while online and `enabled`. It loads again on reconnecting, on a return to the
 * page, on `reload()` and when `version` changes. In the last case the old result is `outdated` until then.
 */
export function useLoad(connection, load, version, enabled = true) {
  const [result, setResult] = useState({});
  const [round, setRound] = useState(0);
  const reload = () => setRound((count) => count + 1);
  useEffect(() => {
    const returned = () => document.hidden || reload();
    document.addEventListener("visibilitychange", returned);
    return () => document.removeEventListener("visibilitychange", returned);
  }, []);
  useEffect(() => {
    if (!connection.online || !enabled) return;
    let current = true;
    const show = (fetched) => current && setResult({ ...fetched, fetchedFor: version, round });
    // A lost connection has its banner, and what is on screen stays until the next one.
    load().then(show, ({ message, data }) => message === UNREACHABLE || show({ error: message, errorKind: data?.kind }));
    return () => (current = false);
  }, [connection, version, enabled, connection.online, round]);
  const outdated = result.fetchedFor !== version;
  return { ...result, outdated, loading: outdated || result.round !== round, reload };
}

/** `useLoad` for one call. */
export const useRequest = (connection, method, params, version, enabled) =>
  useLoad(connection, () => connection.call(method, params), version, enabled);

/** `useLoad` for data that keeps changing. It follows `latest`, such as the last event's seq, one request at a time. */
export function useLive(connection, load, latest, version) {
  const asked = useRef();
  const loaded = useLoad(connection, () => ((asked.current = latest), load()), version);
  const behind = !loaded.loading && asked.current !== latest && !document.hidden;
  useEffect(() => {
    const timer = behind && setTimeout(loaded.reload, LIVE_MS);
    return () => clearTimeout(timer);
  }, [behind]);
  return loaded;
}

/** Keeps a scrolling box at its end as it grows, unless the user has scrolled away. */
export function useFollow() {
  const box = useRef();
  const following = useRef(true);
  const [away, setAway] = useState(false);
  function toEnd() {
    following.current = true;
    box.current.scrollTop = box.current.scrollHeight;
  }
  useLayoutEffect(() => {
    const element = box.current;
    let top = 0;
    element.onscroll = () => {
      // Growth also moves the end away. Only scrolling up means that the user has left it.
      if (element.scrollHeight - element.scrollTop - element.clientHeight < 40) following.current = true;
      else if (element.scrollTop < top) following.current = false;
      top = element.scrollTop;
      setAway(!following.current);
    };
    const observer = new ResizeObserver(() => following.current && toEnd());
    observer.observe(element);
    observer.observe(element.firstElementChild);
    return () => observer.disconnect();
  }, []);
  /** Stops the scrolling at a new element's top, if following the end would scroll past it. */
  function startAt(element) {
    if (following.current) toEnd();
    if (element.getBoundingClientRect().top >= box.current.getBoundingClientRect().top) return;
    element.scrollIntoView();
    following.current = false;
  }
  return { box, away, toEnd, startAt, stopFollowing: () => (following.current = false) };
}
