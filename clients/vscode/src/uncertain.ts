// Shows the changes that someone else may have made, and asks whether to take them back too.
import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import * as vscode from "vscode";
import { plural } from "web/labels.js";
import { UNCERTAIN } from "web/rewinding.js";
import { escapeText } from "./notify";

export interface UncertainChanges {
  paths: string[];
  diff: string;
  version: string;
}

const SCHEME = "harness-uncertain";
const NAMES_SHOWN = 5;
const ANSWERS = { "Only the Rest": "leave", "Take These Back Too": "restore" } as const;

/** The text of each open question's document, by its URI's query. */
const documents = new Map<string, string>();

export function provideUncertain(): vscode.Disposable {
  return vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
    provideTextDocumentContent: (uri) => documents.get(uri.query) ?? "This question is no longer open.",
  });
}

/** Returns the `uncertain` parameter for the second call, or undefined if the user cancels. */
export async function askUncertain({
  paths,
  diff,
}: UncertainChanges): Promise<"leave" | "restore" | undefined> {
  const uri = vscode.Uri.from({ scheme: SCHEME, path: "/Uncertain changes.diff", query: randomUUID() });
  documents.set(uri.query, `${paths.map((path) => `# ${escapeText(path)}\n`).join("")}\n${diff}`);
  try {
    await vscode.window.showTextDocument(uri, { preview: false });
    const names = paths.slice(0, NAMES_SHOWN).map((path) => basename(path));
    if (paths.length > NAMES_SHOWN) names.push(plural(paths.length - NAMES_SHOWN, "other"));
    // Not a modal dialog, which would keep the diff from being scrolled.
    const answer = await vscode.window.showWarningMessage(
      escapeText(`${names.join(", ")}: ${UNCERTAIN}`),
      ...(Object.keys(ANSWERS) as (keyof typeof ANSWERS)[]),
    );
    return answer && ANSWERS[answer];
  } finally {
    documents.delete(uri.query);
    const tabs = vscode.window.tabGroups.all
      .flatMap((group) => group.tabs)
      .filter(({ input }) => input instanceof vscode.TabInputText && input.uri.query === uri.query);
    // Closing fails if the tab has been closed meanwhile.
    await vscode.window.tabGroups.close(tabs).then(undefined, () => {});
  }
}
