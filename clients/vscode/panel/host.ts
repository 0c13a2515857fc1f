// Messages and stored state that pass between the panel's page and the extension.
import type { Action, ToHost, ToPanel } from "../src/messages";

type State = Record<string, string | undefined>;

declare function acquireVsCodeApi(): {
  postMessage(message: ToHost): void;
  getState(): State | undefined;
  setState(state: State): void;
};

const api = acquireVsCodeApi();

export const post = (message: ToHost) => api.postMessage(message);
export const act = (action: Action) => post({ type: "act", action });

export function listen(listener: (message: ToPanel) => void): void {
  addEventListener("message", ({ data, origin }: MessageEvent<ToPanel>) => {
    if (origin === window.origin) listener(data);
  });
}

/** The store for drafts, since the editor destroys the page whenever the panel is hidden. */
export const storage = {
  getItem: (name: string) => api.getState()?.[name] ?? null,
  setItem: (name: string, value: string) => api.setState({ ...api.getState(), [name]: value }),
  removeItem: (name: string) => api.setState({ ...api.getState(), [name]: undefined }),
};
