// The extension's entry point: creates its parts and registers its commands.
import * as vscode from "vscode";
import { approvalTitle } from "web/labels.js";
import type { ApprovalRequested } from "../generated/protocol";
import { Approvals } from "./approvals";
import { attachEditor } from "./attachment";
import { Changes } from "./changes";
import { EditorContext } from "./context";
import { Daemon } from "./daemon";
import { Edits } from "./edits";
import { openFile } from "./files";
import type { Hunk } from "./hunks";
import { pickJob } from "./jobs";
import type { Action } from "./messages";
import { Panel, PANEL } from "./panel";
import { openPreview } from "./previews";
import { Progress } from "./progress";
import { fromProblems, withSelection, offerQuickFix, type Problems, type Prompt } from "./prompts";
import { Proposals } from "./proposals";
import { address, ONLY_ITS_DISK, pair } from "./remote";
import { Sessions } from "./sessions";
import { showStatus } from "./status";
import { escapeText, showInfo, showError } from "./notify";
import { provideUncertain } from "./uncertain";
import { onRestored, redo, rewind, undo, undoFile, undoHunk } from "./undo";
import { trackDiffInFront } from "./versions";

export function activate(context: vscode.ExtensionContext): void {
  const daemon = new Daemon(context.secrets);
  const approvals = new Approvals(daemon);
  const sessions = new Sessions(daemon, context.workspaceState);
  const proposals = new Proposals(daemon, context.workspaceState);
  const edits = new Edits(daemon, approvals, proposals);
  const changes = new Changes(daemon);
  const panel = new Panel(vscode.Uri.joinPath(context.extensionUri, "dist"), daemon, approvals, sessions);
  const progress = new Progress(daemon, sessions);
  const editorContext = new EditorContext();

  async function open(choice: Promise<string | undefined>): Promise<void> {
    const id = await choice;
    if (id) await panel.focusInput(id);
  }

  /** Returns false if the user cancels. */
  async function send(prompt: Prompt): Promise<boolean> {
    const id = await sessions.forPrompt(prompt);
    if (!id) return false;
    await panel.show({ screen: "session", id }, { preserveFocus: true });
    await sessions.send(id, prompt);
    editorContext.markSent(prompt.context);
    return true;
  }

  async function addSelection(): Promise<void> {
    await editorContext.add();
    await open(
      Promise.resolve(sessions.current ?? sessions.create(vscode.window.activeTextEditor?.document.uri)),
    );
  }

  /** Brings a new approval to the user's attention, if it is for this window's session. The status bar counts others. */
  async function present(approval: ApprovalRequested): Promise<void> {
    const { approval_id, session_id, preview } = approval;
    if (session_id !== sessions.current) return;
    const interrupts = !panel.visible;
    if (interrupts) {
      // The notification has no Allow, because it cannot show all that would be allowed.
      const text = escapeText(`Harness is waiting for you: ${approvalTitle(approval)}`);
      if (!(await vscode.window.showInformationMessage(text, "Review"))) return;
      await panel.show({ screen: "session", id: session_id });
    }
    if (preview.kind !== "diff" || !(preview.path || preview.paths)) return;
    // The panel's card shows an edit that the diff view cannot, and its button says why.
    await edits.show(approval_id, { asked: interrupts }).catch(() => {});
  }

  async function act(action: Action): Promise<void> {
    if (action.name === "showEdit") await edits.show(action.approval_id);
    else if (action.name === "showChanges") await changes.show(action.session_id, action.turn_id);
    else if (action.name === "openPreview") await openPreview(daemon, action.job);
    else if (action.name === "openFile") await openFile(daemon, action.session_id, action.reference);
    else if (action.name === "runCommand") {
      sessions.current = action.session_id;
      await commands[action.command]();
    } else if (action.name === "newSession") await open(sessions.create());
    else if (action.name === "pickSession") await open(sessions.pick());
  }

  async function pairAndConnect(): Promise<void> {
    if (!(await pair(context.secrets))) return;
    await daemon.reconnect();
    showInfo(`Paired with ${address()}. ${ONLY_ITS_DISK}`);
  }

  function connected<A extends unknown[]>(work: (...args: A) => Promise<unknown>) {
    return (...args: A) =>
      daemon
        .ready()
        .then(() => work(...args))
        .catch(showError);
  }

  const commands = {
    newSession: connected(() => open(sessions.create())),
    pickSession: connected(() => open(sessions.pick())),
    showApprovals: connected(() => panel.show({ screen: "inbox", id: "" })),
    focus: () => panel.focusInput(sessions.current ?? ""),
    switchFocus: () =>
      vscode.commands.executeCommand(
        panel.hasFocus ? "workbench.action.focusActiveEditorGroup" : "harness.focus",
      ),
    stop: connected(() => daemon.call("session/cancel", { session_id: sessions.required() })),
    showJobs: connected(() => pickJob(daemon, panel, sessions.required())),
    addSelection: connected(addSelection),
    sendSelection: connected(() => withSelection(send)),
    fixProblem: connected((problems?: Problems) => send(fromProblems(problems))),
    allow: connected((uri?: vscode.Uri) => edits.allow(uri)),
    deny: connected((uri?: vscode.Uri) => edits.deny(uri)),
    showChanges: connected(() => changes.showLastTurn(sessions.required())),
    undo: connected(() => undo(daemon, sessions.required())),
    undoFile: connected(() => undoFile(daemon)),
    undoHunk: connected((hunk?: Hunk | vscode.Uri) => undoHunk(daemon, changes, hunk)),
    rewind: connected(() => rewind(daemon, panel, sessions.required())),
    redo: connected(() => redo(daemon, sessions.required())),
    pair: () => pairAndConnect().catch(showError),
  };

  context.subscriptions.push(
    daemon,
    attachEditor(daemon, context.workspaceState),
    progress,
    showStatus(daemon, approvals, progress, panel),
    editorContext,
    editorContext.onChange(() => panel.setChips(editorContext.chips)),
    sessions.onChange(() => editorContext.forgetSent()),
    onRestored(() => editorContext.forgetSent()),
    daemon.onNotification(({ method, params }) => {
      if (method === "session/event" && params.type === "rewound") editorContext.forgetSent();
    }),
    offerQuickFix(),
    provideUncertain(),
    ...proposals.register(),
    ...edits.register(),
    ...changes.register(),
    ...trackDiffInFront(),
    ...Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(`harness.${name}`, run)),
    vscode.window.registerWebviewViewProvider(PANEL, panel),
    vscode.workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration("harness.url") && daemon.reconnect(),
    ),
    panel.onAction((action) =>
      action.name === "chip" ? editorContext.apply(action) : connected(act)(action),
    ),
    approvals.onRequest((approval) => present(approval).catch(showError)),
  );
  void daemon.reconnect();
}
