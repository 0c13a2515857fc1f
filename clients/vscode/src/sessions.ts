// This window's current session: picks one, creates one, and sends it messages.
import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { relativeTime, sessionState, titleOf } from "web/labels.js";
import type { Selection, SessionInfo } from "../generated/protocol";
import { heldBack } from "./consent";
import type { Daemon } from "./daemon";
import { environment } from "./local";
import { workspaceFolders } from "./paths";
import type { Prompt } from "./prompts";
import { escapeText } from "./notify";
import { codeOf, NOT_FOUND, refusal } from "./rpc";

const LISTED = 200;

type Item = vscode.QuickPickItem & { id?: string };

function item(info: SessionInfo): Item {
  return {
    id: info.session_id,
    label: escapeText(String(titleOf(info))),
    description: `${String(sessionState(info as Required<SessionInfo>)[0])} · ${relativeTime(info.updated)}`,
    detail: escapeText(info.folder ?? "No folder"),
  };
}

export class Sessions {
  private readonly changed = new vscode.EventEmitter<void>();
  /** Fires when another session becomes the current one. */
  readonly onChange = this.changed.event;

  constructor(
    private readonly daemon: Daemon,
    private readonly memory: vscode.Memento,
  ) {
    daemon.onChange(() => {
      // The session's turn may have resumed after a restart. If this fails, the session warns of what it lacks.
      if (daemon.me && this.current) daemon.offerEnvironment(this.current).catch(() => {});
    });
  }

  get current(): string | undefined {
    return this.memory.get("session");
  }

  set current(id: string | undefined) {
    if (id === this.current) return;
    void this.memory.update("session", id);
    this.changed.fire();
  }

  required(): string {
    if (!this.current) throw new Error('No session is open. Choose one with "Harness: Open Session".');
    return this.current;
  }

  /** Lets the user pick or create a session, and returns its id. Returns undefined if the user cancels. */
  async pick(): Promise<string | undefined> {
    const folders = await workspaceFolders();
    const { sessions } = await this.daemon.call("session/list", { limit: LISTED });
    const isHere = ({ folder }: SessionInfo) => folders.some((each) => `${folder}/`.startsWith(`${each}/`));
    const group = (label: string, members: SessionInfo[]): Item[] => [
      { label, kind: vscode.QuickPickItemKind.Separator },
      ...members.map(item),
    ];
    const items: Item[] = [
      ...group("This workspace", sessions.filter(isHere)),
      ...group(
        "Elsewhere",
        sessions.filter((each) => !isHere(each)),
      ),
      ...group("", []),
      { label: "$(add) New session" },
    ];
    const chosen = await vscode.window.showQuickPick(items, {
      placeHolder: "Open a session",
      matchOnDetail: true,
    });
    return chosen && (chosen.id ?? this.create());
  }

  async create(near?: vscode.Uri): Promise<string | undefined> {
    const folder = await this.chooseFolder(near);
    if (!folder) return undefined;
    const env = this.daemon.isLocal ? environment() : null;
    return (await this.daemon.call("session/create", { folder, env, key: randomUUID() })).session_id;
  }

  /** Gives the session for a prompt: the current one, or else a new one. Returns undefined if the user cancels. */
  async forPrompt({ file, context }: Prompt): Promise<string | undefined> {
    const info = await this.currentInfo();
    if (!info) return this.create(file);
    const held = await heldBack(context, info, "Start a New Session");
    return held && (held.length ? this.create(file) : info.session_id);
  }

  /** Gives what may go to a session of a message's context. Throws if the user cancels. */
  async allowedContext(session_id: string, context: Selection[] = []): Promise<Selection[]> {
    if (!context.length) return context;
    const info = await this.daemon.call("session/get", { session_id });
    const held = await heldBack(context, info, "Send Only the Message");
    if (!held) throw refusal("Not sent, since the selection is from another project.");
    return context.filter((each) => !held.includes(each));
  }

  async send(session_id: string, { text, context }: Prompt): Promise<void> {
    await this.daemon.offerEnvironment(session_id);
    await this.daemon.call("session/send", { session_id, text, context, key: randomUUID() });
  }

  private async currentInfo(): Promise<SessionInfo | undefined> {
    try {
      return this.current ? await this.daemon.call("session/get", { session_id: this.current }) : undefined;
    } catch (error) {
      if (codeOf(error) !== NOT_FOUND) throw error;
      return undefined;
    }
  }

  private async chooseFolder(near?: vscode.Uri): Promise<string | undefined> {
    const folders = vscode.workspace.workspaceFolders ?? [];
    const obvious =
      (near && vscode.workspace.getWorkspaceFolder(near)) ?? (folders.length === 1 ? folders[0] : undefined);
    if (!this.daemon.isLocal) {
      return vscode.window.showInputBox({
        prompt: "The session's folder, on the daemon's machine",
        value: obvious?.uri.fsPath,
      });
    }
    if (!folders.length) throw new Error("A session works in a folder. Open one first.");
    return (obvious ?? (await vscode.window.showWorkspaceFolderPick()))?.uri.fsPath;
  }
}
