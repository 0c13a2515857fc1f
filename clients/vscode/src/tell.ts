// Shows notifications, and escapes text for the editor's widgets.
import * as vscode from "vscode";
import { messageOf } from "./wire";

/** Escapes text, since a notification makes a link of `[text](command:…)` and a label an icon of `$(name)`. */
export function plain(text: string): string {
  return text
    .replace(/[\p{Cc}\p{Cf}]/gu, (found) =>
      found === "\n" ? " " : `\\u{${found.codePointAt(0)?.toString(16)}}`,
    )
    .replace(/([\]$])\(/g, "$1 (");
}

export function tell(text: string): void {
  void vscode.window.showInformationMessage(plain(text));
}

export function tellFailure(error: unknown): void {
  void vscode.window.showErrorMessage(plain(messageOf(error)));
}
