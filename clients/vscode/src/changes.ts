// Shows a turn's changes as one diff of all its files, with a label on each hunk that undoes it.
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { hunksOf, type Hunk } from "./hunks";
import { showInfo } from "./notify";
import { codeOf, kindOf, messageOf, type Result } from "./rpc";
import { allTabs } from "./tabs";
import { onRestored } from "./undo";
import { APPLIED_SCHEME, changeOf, fetchVersions, queryOf, rightSides, showFiles } from "./versions";

// The lines of context that a hunk has on each side.
const CONTEXT = 3;
// In a remote window, the keyboard is another machine's.
const MODIFIER = vscode.env.remoteName ? "Ctrl/Cmd" : process.platform === "darwin" ? "Cmd" : "Ctrl";
const RESTORING = ["undone", "redone", "rewound"];

export class Changes implements vscode.TextDocumentContentProvider, vscode.InlayHintsProvider {
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  private readonly hunksChanged = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  readonly onDidChangeInlayHints = this.hunksChanged.event;
  /** The diffs that the open documents show, by session and turn. */
  private readonly diffs = new Map<string, Promise<Result<"session/diff">>>();

  constructor(private readonly daemon: Daemon) {}

  register(): vscode.Disposable[] {
    return [
      vscode.workspace.registerTextDocumentContentProvider(APPLIED_SCHEME, this),
      vscode.languages.registerInlayHintsProvider({ scheme: APPLIED_SCHEME }, this),
      onRestored((session_id) => this.refresh(session_id)),
      this.daemon.onNotification(({ method, params }) => {
        const restored = method === "session/event" && RESTORING.includes(params.type);
        const stopped = method === "session/changed" && params.status !== "running";
        if (restored || stopped) this.refresh(params.session_id ?? "");
      }),
      // Only a visible panel gets events, so another client's undo may have gone unnoticed.
      vscode.window.onDidChangeActiveTextEditor((editor) => {
        const change = changeOf(editor?.document.uri);
        if (change) this.refresh(change.session_id);
      }),
    ];
  }

  /** Opens a turn's changes. Without a turn, opens all the session's that are not undone. */
  async show(session_id: string, turn_id?: string): Promise<void> {
    const { paths } = await this.daemon.call("session/diff", { session_id, turn_id });
    if (!paths.length) return showInfo("The files are as they were before.");
    const earlier = allTabs().filter((tab) => {
      const shown = changeOf(rightSides(tab)[0]);
      return shown?.session_id === session_id && shown.turn_id === turn_id;
    });
    await vscode.window.tabGroups.close(earlier);
    this.refresh(session_id);
    const files = paths.map((path) => ({ session_id, turn_id, path }));
    await showFiles(`Harness: ${turn_id ? "turn" : "session"}'s changes`, files);
  }

  /** Opens the changes of the turn that `undo` would undo. */
  async showLastTurn(session_id: string): Promise<void> {
    const { turns } = await this.daemon.call("session/diff", { session_id });
    const last = turns.findLast((turn) => !turn.undone);
    if (last) await this.show(session_id, last.turn_id);
    else showInfo("This session has no changes to show.");
  }

  async hunkAtCursor(): Promise<Hunk | undefined> {
    const editor = vscode.window.activeTextEditor;
    if (!editor) return undefined;
    const { line } = editor.selection.active;
    const hunks = await this.hunksIn(editor.document.uri);
    return hunks.find(({ first, last }) => first - CONTEXT <= line && line <= last + CONTEXT);
  }

  async provideTextDocumentContent(uri: vscode.Uri): Promise<string> {
    const { wanted, side } = queryOf(uri);
    await this.daemon.ready();
    try {
      return (await fetchVersions(this.daemon, wanted))[side] ?? "";
    } catch (error) {
      // One binary, huge or undone file must not keep a turn's other files from being shown.
      if (!codeOf(error)) throw error;
      const why = kindOf(error) === "not_found" ? "No changes are left in this file." : messageOf(error);
      return side === "after" ? `(${why})` : "";
    }
  }

  // A diff hides code lenses by default, and its gutter is closed to extensions.
  async provideInlayHints(document: vscode.TextDocument, range: vscode.Range): Promise<vscode.InlayHint[]> {
    return (await this.hunksIn(document.uri)).flatMap((hunk) => {
      const { end } = document.lineAt(Math.min(hunk.first, document.lineCount - 1)).range;
      const lines = hunk.last > hunk.first ? ` lines ${hunk.first + 1}-${hunk.last + 1}` : "";
      // A label ignores a plain click.
      const label = new vscode.InlayHintLabelPart(`  ↶ ${MODIFIER}-click to undo${lines}`);
      label.command = { title: "Undo This Change", command: "harness.undoHunk", arguments: [hunk] };
      const hint = new vscode.InlayHint(end, [label]);
      hint.paddingLeft = true;
      return range.contains(end) ? [hint] : [];
    });
  }

  private async hunksIn(uri: vscode.Uri): Promise<Hunk[]> {
    const file = changeOf(uri);
    if (!file || queryOf(uri).side !== "after") return [];
    const { session_id, turn_id } = file;
    const key = `${session_id} ${turn_id}`;
    const fetching = this.diffs.get(key) ?? this.daemon.call("session/diff", { session_id, turn_id });
    this.diffs.set(key, fetching);
    fetching.catch(() => this.diffs.delete(key));
    const { diff, paths } = await fetching;
    return hunksOf(file, diff, paths);
  }

  /** Loads a session's open diffs again, in place. */
  private refresh(session_id: string): void {
    for (const key of this.diffs.keys()) if (key.startsWith(session_id)) this.diffs.delete(key);
    const shown = vscode.workspace.textDocuments.filter(
      ({ uri }) => changeOf(uri)?.session_id === session_id,
    );
    for (const { uri } of shown) this.changed.fire(uri);
    if (shown.length) this.hunksChanged.fire();
  }
}
