// Builds messages for the model from the editor's selection, or from its diagnostics.
import * as vscode from "vscode";
import type { Selection } from "../generated/protocol";
import { readRange, readSelections } from "./selections";

const LINES_AROUND = 3;
const MAX_PROBLEMS = 100;

export interface Prompt {
  file: vscode.Uri;
  text: string;
  context: Selection[];
}

function activeEditor(): vscode.TextEditor {
  if (!vscode.window.activeTextEditor) throw new Error("Open a file first.");
  return vscode.window.activeTextEditor;
}

// The request last typed. It is offered again until it has been sent, so that a failure loses nothing.
let unsent: string | undefined;

export async function withSelection(send: (prompt: Prompt) => Promise<boolean>): Promise<void> {
  const editor = activeEditor();
  // Read at once, as the document may change before the message is sent.
  const context = readSelections(editor);
  if (!context.length) throw new Error("Nothing is selected. Select the text to send first.");
  unsent = await vscode.window.showInputBox({
    title: "Send the selection",
    prompt: "What should Harness do with it?",
    value: unsent ?? "",
  });
  if (unsent === undefined) return;
  const text = unsent.trim() || "Look at this selection.";
  if (await send({ file: editor.document.uri, text, context })) unsent = undefined;
}

function describe({ severity, range, message, source, code }: vscode.Diagnostic): string {
  const origin = [source, typeof code === "object" ? code.value : code].filter(Boolean).join(" ");
  const place = `line ${range.start.line + 1}, column ${range.start.character + 1}`;
  return `${vscode.DiagnosticSeverity[severity]} at ${place}: ${message}${origin && ` (${origin})`}`;
}

const isProblem = ({ severity }: vscode.Diagnostic) => severity !== vscode.DiagnosticSeverity.Hint;

export interface Problems {
  document: vscode.TextDocument;
  problems: vscode.Diagnostic[];
}

function atCursor(): Problems {
  const { document, selection } = activeEditor();
  const problems = vscode.languages
    .getDiagnostics(document.uri)
    .filter(isProblem)
    .filter(({ range }) => range.start.line <= selection.end.line && range.end.line >= selection.start.line);
  if (!problems.length)
    throw new Error("The editor reports no problem here. Put the cursor on a line that has one.");
  return { document, problems };
}

export function fromProblems({ document, problems }: Problems = atCursor()): Prompt {
  const { start, end } = problems.map(({ range }) => range).reduce((all, range) => all.union(range));
  const around = new vscode.Range(Math.max(start.line - LINES_AROUND, 0), 0, end.line + LINES_AROUND + 1, 0);
  const text = problems.length === 1 ? "Fix this problem." : "Fix these problems.";
  const selection = {
    ...readRange(document, around),
    problems: problems.slice(0, MAX_PROBLEMS).map(describe),
  };
  return { file: document.uri, text, context: [selection] };
}

export function offerQuickFix(): vscode.Disposable {
  const kind = vscode.CodeActionKind.QuickFix;
  const provider: vscode.CodeActionProvider = {
    provideCodeActions(document, _, context) {
      const problems = context.diagnostics.filter(isProblem);
      if (!problems.length) return [];
      const title = "Fix with Harness";
      const command = {
        title,
        command: "harness.fixProblem",
        arguments: [{ document, problems } satisfies Problems],
      };
      return [{ title, kind, command, diagnostics: problems }];
    },
  };
  return vscode.languages.registerCodeActionsProvider({ scheme: "file" }, provider, {
    providedCodeActionKinds: [kind],
  });
}
