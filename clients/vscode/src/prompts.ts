// Builds messages for the model from the editor's selection, or from its diagnostics.
import { relative } from "node:path";
import * as vscode from "vscode";
import { realPath } from "./paths";

const LINES_AROUND = 3;

export interface Prompt {
  file: vscode.Uri;
  /** Gives the message, with paths relative to the session's folder, as the model's tools name them. */
  text(folder: string | null): Promise<string>;
}

function activeEditor(): vscode.TextEditor {
  if (!vscode.window.activeTextEditor) throw new Error("Open a file first.");
  return vscode.window.activeTextEditor;
}

function caveat({ uri, isDirty }: vscode.TextDocument): string {
  // A side of a diff, or a notebook's cell, has the name of a file but other lines.
  if (uri.scheme !== "file") return " (of a view in the editor, not of the file on disk)";
  return isDirty ? " (unsaved, so the file on disk differs)" : "";
}

/** Makes a prompt that quotes the ranges. It reads them at once, as the document may change before the message is sent. */
function prompt(request: string, document: vscode.TextDocument, ranges: readonly vscode.Range[]): Prompt {
  const state = caveat(document);
  const quotes = ranges.map((range) => {
    const code = document.getText(range).replace(/\r?\n$/, "");
    const longest = (code.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
    const fence = "`".repeat(longest + 1);
    const first = range.start.line + 1;
    const last = first + code.split("\n").length - 1;
    const lines = first === last ? `line ${first}` : `lines ${first}-${last}`;
    return `${lines}${state}:\n${fence}${document.languageId}\n${code}\n${fence}`;
  });
  async function text(folder: string | null): Promise<string> {
    const path = await realPath(document.fileName);
    const name = folder && path.startsWith(`${folder}/`) ? relative(folder, path) : path;
    return [request, ...quotes.map((quote) => `${name}, ${quote}`)].join("\n\n").trim();
  }
  return { file: document.uri, text };
}

// The request last typed. It is offered again until it has been sent, so that a failure loses nothing.
let unsent: string | undefined;

export async function withSelection(send: (prompt: Prompt) => Promise<void>): Promise<void> {
  const { document, selections } = activeEditor();
  const ranges = selections.filter((each) => !each.isEmpty).sort((a, b) => a.start.compareTo(b.start));
  if (!ranges.length) throw new Error("Nothing is selected. Select the text to send first.");
  unsent = await vscode.window.showInputBox({
    title: "Send the selection",
    prompt: "What should Harness do with it?",
    value: unsent ?? "",
  });
  if (unsent !== undefined) await send(prompt(unsent, document, ranges));
  unsent = undefined;
}

function describe({ severity, range, message, source, code }: vscode.Diagnostic): string {
  const origin = [source, typeof code === "object" ? code.value : code].filter(Boolean).join(" ");
  const place = `line ${range.start.line + 1}, column ${range.start.character + 1}`;
  return `- ${vscode.DiagnosticSeverity[severity]} at ${place}: ${message}${origin && ` (${origin})`}`;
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
  const request = problems.length === 1 ? "Fix this problem:" : "Fix these problems:";
  return prompt([request, ...problems.map(describe)].join("\n"), document, [around]);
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
