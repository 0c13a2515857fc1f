// Shows notifications, and escapes text for the editor's widgets.
import * as vscode from "vscode";
import { splitProse } from "web/prose.js";
import { messageOf } from "./rpc";

/** Escapes text, since a notification makes a link of `[text](command:…)` and a label an icon of `$(name)`. */
export function escapeText(text: string): string {
  return splitProse(text, String)
    .join("")
    .replace(/\r?\n|\t/g, " ")
    .replace(/([\]$])\(/g, "$1 (");
}

export function showInfo(text: string): void {
  void vscode.window.showInformationMessage(escapeText(text));
}

export function showError(error: unknown): void {
  void vscode.window.showErrorMessage(escapeText(messageOf(error)));
}
