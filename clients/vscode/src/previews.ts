// Opens a background job's port in the user's browser.
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import type { Params } from "./rpc";

export async function openPreview(daemon: Daemon, job: Params<"job/preview">): Promise<void> {
  const { url } = await daemon.call("job/preview", job);
  const link = vscode.Uri.parse(url, true);
  // Another scheme would start a program here, and the daemon may be someone else's.
  if (link.scheme !== "http" && link.scheme !== "https")
    throw new Error("The daemon's link is not a web address, so it was not opened.");
  await vscode.env.openExternal(link);
}
