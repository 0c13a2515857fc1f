// The Preact hooks that several screens use.

import { useEffect, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.mjs";

/** Redraws the view when an Observable changes. */
export function useWatch(observable) {
  const [, setCount] = useState(0);
  useLayoutEffect(() => observable.watch(() => setCount((count) => count + 1)), [observable]);
}

/** Redraws the view every `ms`, to keep relative times current. */
export function useClock(ms = 30_000) {
  const [, setNow] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), ms);
    return () => clearInterval(timer);
  }, []);
}

/** Tracks a button's async work. `run(work)` is ignored while `busy`, and puts a failure's message in `error`. */
export function useAction() {
  const [state, setState] = useState({ busy: false, error: "" });
  const running = useRef(false);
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
    setState({ busy: false, error });
  }
  return { ...state, run };
}

/**
 * Fetches a method's result, or an `error`, while online and `enabled`. It fetches again on reconnecting and when
 * `version` changes, and the old result is `outdated` until then.
 */
export function useRequest(connection, method, params, version, enabled = true) {
  const [result, setResult] = useState({});
  useEffect(() => {
    if (!connection.online || !enabled) return;
    let current = true;
    connection
      .call(method, params)
      .catch((error) => ({ error: error.message }))
      .then((fetched) => current && setResult({ ...fetched, fetchedFor: version }));
    return () => (current = false);
  }, [version, enabled, connection.online]);
  return { ...result, outdated: result.fetchedFor !== version };
}

/** Keeps a scrolling box at its end as it grows, unless the user has scrolled away. */
export function useFollow() {
  const box = useRef();
  const following = useRef(true);
  const [away, setAway] = useState(false);
  const toEnd = () => (box.current.scrollTop = box.current.scrollHeight);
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
