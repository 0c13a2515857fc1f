// The chat panel's host. The page in it never holds a token: its calls go out on the extension's connection.
import * as vscode from "vscode";
import type { Approvals } from "./approvals";
import type { Daemon } from "./daemon";
import { existingFiles } from "./files";
import type { Action, Chip, Route, ToHost, ToPanel } from "./messages";
import type { Sessions } from "./sessions";
import { codeOf, dataOf, messageOf, type Method, type Params } from "./rpc";

export const PANEL = "harness.chat";

function page(webview: vscode.Webview, dist: vscode.Uri): string {
  const file = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(dist, name)).toString();
  const own = webview.cspSource;
  const policy = `default-src 'none'; script-src ${own}; style-src ${own}; img-src blob:; base-uri 'none'; form-action 'none'`;
  return `<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta http-equiv="Content-Security-Policy" content="${policy}" />
        <link rel="stylesheet" href="${file("panel.css")}" />
      </head>
      <body><div id="app"></div><script src="${file("panel.js")}"></script></body>
    </html>`;
}

export class Panel implements vscode.WebviewViewProvider {
  private readonly acted = new vscode.EventEmitter<Action>();
  readonly onAction = this.acted.event;
  private readonly toggled = new vscode.EventEmitter<void>();
  readonly onVisibility = this.toggled.event;

  private view: vscode.WebviewView | undefined;
  /** The page's route, kept here since the editor destroys the page whenever the panel is hidden. */
  private route: Route | undefined;
  /** Whether the view is about to appear: the command that opens it returns before it exists. */
  private opening = false;
  /** A rewound message on its way to the input. It is posted again until a page has taken it. */
  private returning: ToPanel | undefined;
  /** Whether the page that is about to load should focus its input. */
  private focusing = false;
  /** The page reports this, since the context key `focusedView` misses a focus inside a webview. */
  private focused = false;
  private chips: Chip[] = [];
  private readonly subscribed = new Set<string>();

  constructor(
    private readonly dist: vscode.Uri,
    private readonly daemon: Daemon,
    private readonly approvals: Approvals,
    private readonly sessions: Sessions,
  ) {
    daemon.onChange(() => this.postState());
    daemon.onNotification(({ method, params }) => this.post({ type: "notification", method, params }));
  }

  get visible(): boolean {
    return this.opening || (this.view?.visible ?? false);
  }

  get hasFocus(): boolean {
    return this.focused && this.visible;
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    this.opening = false;
    view.webview.options = { enableScripts: true, enableForms: true, localResourceRoots: [this.dist] };
    view.webview.html = page(view.webview, this.dist);
    view.webview.onDidReceiveMessage((message: ToHost) => this.onMessage(message));
    view.onDidChangeVisibility(() => {
      this.opening = false;
      if (!view.visible) this.unsubscribe();
      this.toggled.fire();
    });
    view.onDidDispose(() => {
      this.view = undefined;
      this.unsubscribe();
      this.toggled.fire();
    });
    this.toggled.fire();
  }

  async show(route: Route, { preserveFocus = false } = {}): Promise<void> {
    this.moved(route);
    this.post({ type: "show", route });
    this.opening = !this.view?.visible;
    await vscode.commands.executeCommand(`${PANEL}.focus`, { preserveFocus });
  }

  /** Shows a session, with the focus in its input. */
  async focusInput(id: string): Promise<void> {
    this.focusing = !this.view?.visible;
    await this.show({ screen: "session", id });
    this.post({ type: "focusInput" });
  }

  setChips(chips: Chip[]): void {
    this.chips = chips;
    this.post({ type: "chips", chips });
  }

  /** Shows a session with a rewound message in its input. */
  async returnMessage(session_id: string, text: string): Promise<void> {
    this.returning = { type: "returnMessage", session_id, text };
    this.post(this.returning);
    await this.show({ screen: "session", id: session_id });
  }

  private onMessage(message: ToHost): void {
    if (message.type === "ready") this.onPageReady();
    else if (message.type === "focused") this.focused = message.focused;
    else if (message.type === "messageReturned") this.returning = undefined;
    else if (message.type === "moved") this.moved(message.route);
    else if (message.type === "act") this.acted.fire(message.action);
    else {
      const { id } = message;
      const answer =
        message.type === "findFiles"
          ? existingFiles(this.daemon, message.session_id, message.paths)
          : this.relay(message.method as Method, message.params);
      answer.then(
        (result) => this.post({ type: "reply", id, result }),
        (error: unknown) =>
          this.post({
            type: "reply",
            id,
            error: { message: messageOf(error), code: codeOf(error), data: dataOf(error) },
          }),
      );
    }
  }

  private onPageReady(): void {
    this.post({ type: "show", route: this.route ?? { screen: "session", id: this.sessions.current ?? "" } });
    this.postState();
    this.setChips(this.chips);
    if (this.returning) this.post(this.returning);
    if (this.focusing) this.post({ type: "focusInput" });
    this.focusing = false;
    // The page shows why, if this fails.
    this.daemon.ready().catch(() => {});
  }

  private moved(route: Route): void {
    this.route = route;
    if (route.id) this.sessions.current = route.id;
  }

  private async relay(method: Method, params: object): Promise<unknown> {
    if (method === "approval/resolve") return this.approvals.answer(params as Params<typeof method>);
    const { session_id } = params as { session_id: string };
    if (method === "session/send" || method === "session/resume")
      await this.daemon.offerEnvironment(session_id);
    if (method === "session/send") {
      const context = await this.sessions.allowedContext(
        session_id,
        (params as Params<typeof method>).context,
      );
      params = { ...params, context };
    }
    if (method === "session/subscribe") this.subscribed.add(session_id);
    if (method === "session/unsubscribe") this.subscribed.delete(session_id);
    return this.daemon.call(method, params);
  }

  /** Ends a hidden panel's subscriptions, or the daemon would send no notification when a turn ends. */
  private unsubscribe(): void {
    // If this fails, the subscription has gone with its connection or its session.
    for (const session_id of this.subscribed)
      this.daemon.call("session/unsubscribe", { session_id }).catch(() => {});
    this.subscribed.clear();
  }

  private postState(): void {
    this.post({ type: "state", me: this.daemon.me ?? null, problem: this.daemon.problem });
  }

  private post(message: ToPanel): void {
    if (this.view?.visible) void this.view.webview.postMessage(message);
  }
}
