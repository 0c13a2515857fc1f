// Keeps the chips of the panel's message box: one that follows the editor, and the selections that the user has added.
import { basename } from "node:path";
import * as vscode from "vscode";
import type { Selection } from "../generated/protocol";
import type { Chip, ChipAction } from "./messages";
import { realPath } from "./paths";
import { readCursor, readSelections } from "./selections";

// A drag changes the selection at every frame.
const SETTLE_MS = 50;
const SETTINGS =
  /\/(\.vscode|Machine|User(\/profiles\/[^/]+)?)\/(settings|keybindings)\.json$|\.code-workspace$/;

// Output, and each side of Harness's own diffs, has another scheme.
const isFollowed = ({ document: { uri } }: vscode.TextEditor) =>
  ["file", "untitled"].includes(uri.scheme) && !SETTINGS.test(uri.path);

function lines({ start_line, end_line }: Selection): string {
  return start_line === end_line ? `${start_line}` : `${start_line}-${end_line}`;
}

const textOf = (chip: Pick<Chip, "context"> | undefined) => chip?.context.map(({ text }) => text).join("");

async function chipOf(context: [Selection, ...Selection[]]): Promise<Chip> {
  const [{ path, text, start_line, untitled }] = context;
  const where = text && start_line ? `:${context.map(lines).join(",")}` : "";
  return {
    id: path + where,
    label: basename(path) + where,
    title: text ? `The selected text of ${path}` : `The name of ${path} and the cursor's line, but no text`,
    realPath: untitled ? null : await realPath(path),
    context,
  };
}

export class EditorContext implements vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onChange = this.changed.event;

  private editor: vscode.TextEditor | undefined;
  private following: Chip | undefined;
  private added: Chip[] = [];
  /** The chip that the user took off. It stays off until they select something else or go to another file. */
  private removed: Chip | undefined;
  /** The selection that the session has been sent. It stays off, or every message would repeat it. */
  private sent: Chip | undefined;
  private timer: NodeJS.Timeout | undefined;
  private reads = 0;
  private readonly listeners: vscode.Disposable[];

  constructor() {
    const soon = () => {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => void this.read(), SETTLE_MS);
    };
    this.listeners = [
      vscode.window.onDidChangeActiveTextEditor(soon),
      vscode.window.onDidChangeVisibleTextEditors(soon),
      vscode.window.onDidChangeTextEditorSelection(soon),
      vscode.workspace.onDidChangeTextDocument(
        ({ document }) => document === this.editor?.document && soon(),
      ),
    ];
    soon();
  }

  get chips(): Chip[] {
    const { following, added } = this;
    if (!following || added.some(({ id }) => id === following.id)) return added;
    return [...added, { ...following, off: Boolean(this.removed ?? this.sent) }];
  }

  /** Keeps the active editor's selection for the next message. With none, it brings back a removed chip. */
  async add(): Promise<void> {
    const [first, ...rest] = vscode.window.activeTextEditor
      ? readSelections(vscode.window.activeTextEditor)
      : [];
    this.removed = this.sent = undefined;
    if (first) {
      const chip = await chipOf([first, ...rest]);
      this.added = [...this.added.filter(({ id }) => id !== chip.id), chip];
    }
    await this.read();
  }

  apply({ change, id }: ChipAction): void {
    this.added = this.added.filter((each) => each.id !== id);
    const following = this.following?.id === id ? this.following : undefined;
    if (change === "restore") this.removed = this.sent = undefined;
    else if (change === "remove" && following) this.removed = following;
    else if (following && textOf(following)) this.sent = following;
    this.changed.fire();
  }

  /** Takes the chip off if a command has sent its selection. */
  markSent(context: Selection[]): void {
    if (textOf({ context }) === textOf(this.following)) this.sent = this.following;
    this.changed.fire();
  }

  /** Offers a selection again, for a conversation that may not have it. */
  forgetSent(): void {
    this.sent = undefined;
    this.changed.fire();
  }

  dispose(): void {
    clearTimeout(this.timer);
    for (const each of this.listeners) each.dispose();
  }

  private async read(): Promise<void> {
    const { activeTextEditor: active, visibleTextEditors: visible } = vscode.window;
    // While the focus is in a view such as the output, the file stays for as long as it is in sight.
    if (active && isFollowed(active)) this.editor = active;
    else if (this.editor && !visible.includes(this.editor)) this.editor = undefined;
    const read = ++this.reads;
    let chip: Chip | undefined;
    if (this.editor) {
      const [first = readCursor(this.editor), ...rest] = readSelections(this.editor);
      chip = await chipOf([first, ...rest]);
    }
    if (read !== this.reads) return;
    const [now, off] = [chip?.context[0], this.removed];
    if (now && off && (now.text ? chip?.id !== off.id : now.path !== off.context[0]?.path))
      this.removed = undefined;
    if (chip?.id !== this.sent?.id || textOf(chip) !== textOf(this.sent)) this.sent = undefined;
    this.following = chip;
    this.changed.fire();
  }
}
