// Asks before a selection goes to another project's session.
import { basename } from "node:path";
import * as vscode from "vscode";
import type { Selection, SessionInfo } from "../generated/protocol";
import { escapeText } from "./notify";
import { realPath, workspaceFolders } from "./paths";
import { isInProject, isWithin } from "./projects";

const SEND = "Send It There";

async function belongs({ path, untitled }: Selection, info: SessionInfo): Promise<boolean> {
  if (!untitled) return isInProject(await realPath(path), info);
  // A buffer with no file belongs to the window's project.
  return (await workspaceFolders()).some(
    (folder) => isInProject(folder, info) || (info.folder && isWithin(info.folder, folder)),
  );
}

/**
 * Returns the selections that must not go to the session: none, unless some are from elsewhere and the user chooses
 * `instead`. Returns undefined if the user cancels.
 */
export async function heldBack(
  context: Selection[],
  info: SessionInfo,
  instead: string,
): Promise<Selection[] | undefined> {
  const own = await Promise.all(context.map((each) => belongs(each, info)));
  const foreign = context.filter((_, index) => !own[index]);
  if (!foreign.length) return [];
  const names = [...new Set(foreign.map(({ path }) => basename(path)))].join(", ");
  const choice = await vscode.window.showWarningMessage(
    escapeText(`Send text from ${names} to another project's session?`),
    { modal: true, detail: escapeText(`The session works in ${info.folder ?? "no folder"}.`) },
    instead,
    SEND,
  );
  if (!choice) return undefined;
  return choice === SEND ? [] : foreign;
}
