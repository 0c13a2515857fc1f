// This window's current session: picks one, creates one, and sends it messages.
import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { relativeTime, sessionState, titleOf } from "web/labels.js";
import type { SessionInfo } from "../generated/protocol";
import type { Daemon } from "./daemon";
import { environment } from "./local";
import { realPath } from "./paths";
import { escapeText } from "./notify";
import { codeOf, NOT_FOUND } from "./rpc";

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
    void this.memory.update("session", id);
  }

  required(): string {
    if (!this.current) throw new Error('No session is open. Choose one with "Harness: Open Session".');
    return this.current;
  }

  /** Lets the user pick or create a session, and returns its id. Returns undefined if the user cancels. */
  async pick(): Promise<string | undefined> {
    const folders = await Promise.all(
      (vscode.workspace.workspaceFolders ?? []).map(({ uri }) => realPath(uri.fsPath)),
    );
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

  /** Gives the session for a message about this file: the current one, or else a new one. */
  async forFile(file: vscode.Uri): Promise<SessionInfo | undefined> {
    const get = (session_id: string) => this.daemon.call("session/get", { session_id });
    try {
      if (this.current) return await get(this.current);
    } catch (error) {
      if (codeOf(error) !== NOT_FOUND) throw error;
    }
    this.current = await this.create(file);
    return this.current ? get(this.current) : undefined;
  }

  async send(session_id: string, text: string): Promise<void> {
    await this.daemon.offerEnvironment(session_id);
    await this.daemon.call("session/send", { session_id, text, key: randomUUID() });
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
