// Shows notifications, and escapes text for the editor's widgets.
import * as vscode from "vscode";
import { messageOf } from "./rpc";

/** Escapes text, since a notification makes a link of `[text](command:…)` and a label an icon of `$(name)`. */
export function escapeText(text: string): string {
  return text
    .replace(/[\p{Cc}\p{Cf}]/gu, (found) =>
      found === "\n" ? " " : `\\u{${found.codePointAt(0)?.toString(16)}}`,
    )
    .replace(/([\]$])\(/g, "$1 (");
}

export function showInfo(text: string): void {
  void vscode.window.showInformationMessage(escapeText(text));
}

export function showError(error: unknown): void {
  void vscode.window.showErrorMessage(escapeText(messageOf(error)));
}
