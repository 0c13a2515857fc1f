// Attaches the window to the daemon as an editor, and answers the daemon's requests.
import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import type { EditorRequest } from "../generated/protocol";
import { Buffers } from "./buffers";
import type { Daemon } from "./daemon";
import { Diagnostics } from "./diagnostics";
import { showError } from "./notify";
import { isWithin, realPath } from "./paths";
import { codeOf, type Params } from "./rpc";
import { allTabs, fileOf } from "./tabs";

// The daemon waits 2 s for an answer.
const SAVE_MS = 1600;
const MAX_PATHS = 1000;
const MAX_DIAGNOSTICS = 100;

type Answer = Omit<Params<"editor/answer">, "request_id">;

export function attachEditor(daemon: Daemon, store: vscode.Memento): vscode.Disposable {
  const buffers = new Buffers(store);
  const diagnostics = new Diagnostics(buffers);
  let attached = "";
  let attaching = Promise.resolve();

  // If the connection is lost meanwhile, the next one attaches again.
  const report = (error: unknown) => void (codeOf(error) && showError(error));

  async function attach(): Promise<void> {
    // A paired daemon's paths name another machine's files.
    const { methods } = (daemon.me?.capabilities ?? {}) as { methods?: string[] };
    if (!daemon.isLocal || !methods?.includes("editor/attach")) return;
    const paths = await openPaths();
    if (attached === JSON.stringify(paths)) return;
    attached = JSON.stringify(paths);
    await daemon.call("editor/attach", { paths, actions: ["save", "reload", "diagnose"] });
  }

  const update = () => void (attaching = attaching.then(attach).catch(report));

  async function handle({ action, session_id, paths, writes }: EditorRequest): Promise<Answer> {
    if (action === "save") {
      const unsaved = await buffers.save(paths, sleep(SAVE_MS));
      await diagnostics.beforeChange(session_id, paths);
      return { unsaved: unsaved.slice(0, MAX_PATHS) };
    }
    if (action === "diagnose")
      return { diagnostics: (await diagnostics.newErrors(session_id)).slice(0, MAX_DIAGNOSTICS) };
    if (action === "reload")
      await Promise.all([buffers.reload(paths, writes ?? []), diagnostics.afterChange(session_id, paths)]);
    return {};
  }

  async function answer(request: EditorRequest): Promise<void> {
    await daemon.call("editor/answer", { request_id: request.request_id, ...(await handle(request)) });
  }

  return vscode.Disposable.from(
    buffers,
    diagnostics,
    daemon.onChange(() => {
      attached = "";
      diagnostics.endAllTurns();
      update();
    }),
    daemon.onNotification(({ method, params }) => {
      // The daemon itself warns of a request that gets no answer in time.
      if (method === "editor/request") answer(params).catch(console.error);
      if (method === "session/changed" && (params.deleted || params.status === "idle"))
        diagnostics.endTurn(params.session_id);
    }),
    vscode.workspace.onDidChangeWorkspaceFolders(update),
    vscode.window.tabGroups.onDidChangeTabs(
      ({ opened, closed }) => (opened.length || closed.length) && update(),
    ),
  );
}

/** The real paths of the workspace's folders, and of the open files outside them. */
async function openPaths(): Promise<string[]> {
  const real = (uris: vscode.Uri[]) => Promise.all(uris.map((uri) => realPath(uri.fsPath)));
  const roots = (vscode.workspace.workspaceFolders ?? []).map(({ uri }) => uri);
  const folders = await real(roots.filter(({ scheme }) => scheme === "file"));
  const files = await real(allTabs().flatMap((tab) => fileOf(tab) ?? []));
  const outside = files.filter((file) => !folders.some((folder) => isWithin(folder, file)));
  return [...new Set([...folders, ...outside.sort()])].slice(0, MAX_PATHS);
}
