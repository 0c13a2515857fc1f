// The commands that take work back: undo of a turn or a file, rewind and redo.
import * as vscode from "vscode";
import { relativeTime, workingFolder } from "web/labels.js";
import { noticesFor } from "web/notices.js";
import { describeChanges, fetchEvent, SCOPES, withRelativePaths } from "web/rewinding.js";
import type { Redone, Rewound, Undone } from "../generated/protocol";
import type { Daemon } from "./daemon";
import { escapeText, showInfo } from "./notify";
import type { Panel } from "./panel";
import { dataOf, kindOf, type Params } from "./rpc";
import { askUncertain, type UncertainChanges } from "./uncertain";
import { changeOf } from "./versions";

type Restored = Undone | Redone | Rewound;
type Scope = keyof typeof SCOPES;

// A double click on a diff's button must not take back two turns' changes to its file.
const SETTLE_MS = 800;
let lastFileUndo = 0;

/** Calls an undo, redo or rewind, asks about uncertain changes, and says what happened. */
async function restore<M extends "session/undo" | "session/redo" | "session/rewind">(
  daemon: Daemon,
  method: M,
  params: Params<M>,
  nothingToDo: string,
): Promise<Restored | undefined> {
  const { session_id } = params;
  let seq: number | null;
  try {
    ({ seq } = await daemon.call(method, params));
  } catch (error) {
    if (kindOf(error) !== "uncertain") throw error;
    const question = dataOf(error) as UncertainChanges;
    const uncertain = await askUncertain(question);
    if (!uncertain) return undefined;
    ({ seq } = await daemon.call(method, { ...params, uncertain, version: question.version }));
  }
  if (seq === null) return void showInfo(nothingToDo);
  const event = (await fetchEvent(daemon, session_id, seq)) as Restored;
  report(event, workingFolder(await daemon.call("session/get", { session_id })) as string | null);
  return event;
}

function report(event: Restored, folder: string | null): void {
  const [{ text, tone }] = noticesFor(event) as [{ text: string; tone: string }];
  const line = escapeText(String(withRelativePaths(text, folder)).replaceAll("\n- ", " · "));
  void (tone === "warn"
    ? vscode.window.showWarningMessage(line)
    : vscode.window.showInformationMessage(line));
}

export async function undo(daemon: Daemon, session_id: string): Promise<void> {
  await restore(daemon, "session/undo", { session_id }, "This session has no changes to undo.");
}

export async function redo(daemon: Daemon, session_id: string): Promise<void> {
  await restore(daemon, "session/redo", { session_id }, "There is no undo or rewind to take back.");
}

/** Undoes the file of a diff: a button passes its editor's URI, and the palette passes none. */
export async function undoFile(daemon: Daemon, uri?: vscode.Uri): Promise<void> {
  const change = changeOf(uri) ?? changeOf(vscode.window.activeTextEditor?.document.uri);
  if (!change) throw new Error('No change is in front. Open one with "Harness: Show Last Turn\'s Changes".');
  const previous = lastFileUndo;
  lastFileUndo = Date.now();
  if (lastFileUndo - previous < SETTLE_MS) return;
  const { session_id, turn_id, path } = change;
  await restore(daemon, "session/undo", { session_id, turn_id, path }, "This file has no changes to undo.");
}

/** Lets the user pick a message and a scope, rewinds, and puts the message back in the panel's input. */
export async function rewind(daemon: Daemon, panel: Panel, session_id: string): Promise<void> {
  const { turns } = await daemon.call("session/turns", { session_id });
  if (!turns.length) return showInfo("This session has no turns to rewind.");
  const points = turns.toReversed().map((point) => ({
    turn: point.turn,
    label: escapeText(point.text),
    description: `Turn ${point.turn} · ${relativeTime(point.time)}`,
    detail: escapeText(describeChanges(point)),
  }));
  const placeHolder = "Rewind to just before which message?";
  const point = await vscode.window.showQuickPick(points, { placeHolder, matchOnDetail: true });
  if (!point) return;
  const scopes = Object.entries(SCOPES).map(([scope, [label = "", detail]]) => ({ scope, label, detail }));
  const chosen = await vscode.window.showQuickPick(scopes, {
    placeHolder: `What should go back to before turn ${point.turn}?`,
  });
  if (!chosen) return;
  const params = { session_id, turn: point.turn, restore: chosen.scope as Scope };
  const event = await restore(
    daemon,
    "session/rewind",
    params,
    "There are no changes to files to take back.",
  );
  if (event?.type === "rewound" && event.restore !== "files")
    await panel.returnMessage(session_id, event.text ?? "");
}
