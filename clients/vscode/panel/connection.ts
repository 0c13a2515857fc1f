// The `connection` that the web app's views use, which here goes through the extension and not a socket.
import { advised } from "web/advice.js";
import { Observable } from "web/observable.js";
import type { Initialized } from "../generated/protocol";
import type { JobPort, SessionCommand, ToHost, ToPanel } from "../src/messages";
import { filesOf } from "./files";
import { act, listen, post } from "./host";

type Listener = (method: string, params?: unknown) => void;
type Reply = Extract<ToPanel, { type: "reply" }>;

export class Connection extends Observable {
  online = false;
  /** The result of `initialize`. It outlasts a lost connection, so that the controls stay where they are. */
  me: Initialized | null = null;
  problem = "";

  /** Opens diffs, files and previews in the editor, and runs its commands. The views offer "Open diff" if a connection has this. */
  readonly editor = {
    showEdit: (approval_id: string) => act({ name: "showEdit", approval_id }),
    showChanges: (session_id: string, turn_id?: string) => act({ name: "showChanges", session_id, turn_id }),
    openPreview: (job: JobPort) => act({ name: "openPreview", job }),
    run: (command: SessionCommand, session_id: string) => act({ name: "runCommand", session_id, command }),
    filesOf: (session_id: string) =>
      filesOf(
        session_id,
        (paths) => this.request((id) => ({ type: "findFiles", id, session_id, paths })) as Promise<string[]>,
      ),
  };

  private readonly listeners = new Set<Listener>();
  private readonly waiting = new Map<string, (reply: Reply) => void>();

  constructor() {
    super();
    listen((message) => this.onMessage(message));
  }

  may(method: string): boolean {
    return (this.me?.capabilities as { methods: string[] } | undefined)?.methods.includes(method) ?? false;
  }

  call(method: string, params: object = {}): Promise<unknown> {
    return this.request((id) => ({ type: "call", id, method, params }));
  }

  private async request(message: (id: string) => ToHost): Promise<unknown> {
    // Not a counter: the reply to an earlier page's call may still be on its way.
    const id = crypto.randomUUID();
    post(message(id));
    const { result, error } = await new Promise<Reply>((resolve) => this.waiting.set(id, resolve));
    this.waiting.delete(id);
    if (error)
      throw Object.assign(new Error(), error, {
        message: advised({ message: error.message, ...(error.data as object) }),
      });
    return result;
  }

  listen(listener: Listener): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  private onMessage(message: ToPanel): void {
    if (message.type === "reply") this.waiting.get(message.id)?.(message);
    else if (message.type === "notification") this.emit(message.method, message.params);
    else if (message.type === "state") {
      const wasOnline = this.online;
      this.online = message.me !== null;
      this.me = message.me ?? this.me;
      this.problem = message.problem;
      this.changed();
      if (this.online && !wasOnline) this.emit("connected");
    }
  }

  private emit(method: string, params?: unknown): void {
    for (const listener of this.listeners) listener(method, params);
  }
}
