// The commands that take work back: undo of a turn or a file, rewind and redo.
import * as vscode from "vscode";
import { relativeTime, workingFolder } from "web/labels.js";
import { noticesFor } from "web/notices.js";
import { describeChanges, fetchEvent, SCOPES, withRelativePaths } from "web/rewinding.js";
import type { Redone, Rewound, Undone } from "../generated/protocol";
import type { Changes } from "./changes";
import type { Daemon } from "./daemon";
import { escapeText, showError, showInfo } from "./notify";
import type { Panel } from "./panel";
import { dataOf, kindOf, type Params } from "./rpc";
import { askUncertain, type UncertainChanges } from "./uncertain";
import type { Hunk } from "./hunks";
import { activeTab, changeOf, rightSides, type Wanted } from "./versions";

type Restored = Undone | Redone | Rewound;
type Scope = keyof typeof SCOPES;

// A double click on a diff's button must not take back two changes.
const SETTLE_MS = 800;
let lastPartUndo = { part: "", time: 0 };
const WHERE = '"Harness: Show Last Turn\'s Changes" opens the diff.';

const restored = new vscode.EventEmitter<string>();
/** Gives the session whose files a command here has put back. */
export const onRestored = restored.event;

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
  restored.fire(session_id);
  const event = (await fetchEvent(daemon, session_id, seq)) as Restored;
  const folder = workingFolder(await daemon.call("session/get", { session_id })) as string | null;
  report(daemon, event, folder).catch(showError);
  return event;
}

async function report(daemon: Daemon, event: Restored, folder: string | null): Promise<void> {
  const [{ text, tone }] = noticesFor(event) as [{ text: string; tone: string }];
  const line = escapeText(String(withRelativePaths(text, folder)).replaceAll("\n- ", " · "));
  const buttons = event.type === "redone" ? [] : ["Redo"];
  const pressed = await (tone === "warn"
    ? vscode.window.showWarningMessage(line, ...buttons)
    : vscode.window.showInformationMessage(line, ...buttons));
  if (!pressed) return;
  if (!(await isNextToRedo(daemon, event)))
    throw new Error("That is no longer the last undo. Redo takes back the latest one first.");
  await redo(daemon, event.session_id ?? "");
}

/** Whether a redo would take back this event. Its notification can outlast later undos and redos. */
async function isNextToRedo(daemon: Daemon, { session_id = "", seq: after = 0 }: Restored): Promise<boolean> {
  let later = 0;
  for (;;) {
    const { events } = await daemon.call("session/events", { session_id, after });
    if (!events.length) return later === 0;
    for (const { type } of events) {
      if (type === "undone" || type === "rewound") later++;
      else if (type === "redone" && --later < 0) return false;
    }
    after = events.at(-1)?.seq ?? after;
  }
}

export async function undo(daemon: Daemon, session_id: string): Promise<void> {
  await restore(daemon, "session/undo", { session_id }, "This session has no changes to undo.");
}

export async function redo(daemon: Daemon, session_id: string): Promise<void> {
  await restore(daemon, "session/redo", { session_id }, "There is no undo or rewind to take back.");
}

/** Undoes the file of the diff in front. Of several, that is the one with the cursor. */
export async function undoFile(daemon: Daemon): Promise<void> {
  const sides = rightSides(activeTab());
  const change = changeOf(sides.length === 1 ? sides[0] : vscode.window.activeTextEditor?.document.uri);
  if (!change) throw new Error(`Click in the file to undo. ${WHERE}`);
  await undoPart(daemon, change);
}

/** Undoes a hunk: its label passes it, and a menu means the one at the cursor. */
export async function undoHunk(daemon: Daemon, changes: Changes, given?: Hunk | vscode.Uri): Promise<void> {
  const hunk = given && "header" in given ? given : await changes.hunkAtCursor();
  if (!hunk) throw new Error(`Put the cursor on the change to undo, on the right side. ${WHERE}`);
  await undoPart(daemon, hunk.file, hunk.header);
}

async function undoPart(daemon: Daemon, { session_id, turn_id, path }: Wanted, hunk?: string): Promise<void> {
  const previous = lastPartUndo;
  lastPartUndo = { part: `${path} ${hunk}`, time: Date.now() };
  if (lastPartUndo.part === previous.part && lastPartUndo.time - previous.time < SETTLE_MS) return;
  await restore(
    daemon,
    "session/undo",
    { session_id, turn_id, path, hunk },
    "This file has no changes to undo.",
  );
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
