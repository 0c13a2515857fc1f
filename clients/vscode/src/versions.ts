// Read-only documents for the two sides of a diff. Their text comes from the daemon, never from the disk.
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { codeOf, kindOf, messageOf, type Params, type Result } from "./rpc";

/** The URI scheme of a proposed edit. package.json puts Allow and Deny on its editors. */
export const PROPOSED_SCHEME = "harness-edit";
export const APPLIED_SCHEME = "harness-change";

type VersionsParams = Params<"session/versions">;
type Query = { wanted: VersionsParams; side: "before" | "after"; revision?: number };

/** Makes the URIs of a diff's two sides. The editor caches text by URI, so text that can change needs a `revision`. */
export function diffUris(path: string, wanted: VersionsParams, revision?: number): [vscode.Uri, vscode.Uri] {
  const scheme = wanted.approval_id ? PROPOSED_SCHEME : APPLIED_SCHEME;
  const uri = (side: Query["side"]) =>
    vscode.Uri.from({ scheme, path, query: JSON.stringify({ wanted, side, revision } satisfies Query) });
  return [uri("before"), uri("after")];
}

const queryOf = (uri: vscode.Uri) => JSON.parse(uri.query) as Query;

export function approvalOf(uri: vscode.Uri | undefined): string | undefined {
  return (uri?.scheme === PROPOSED_SCHEME && queryOf(uri).wanted.approval_id) || undefined;
}

/** Gives the session, turn and file of a diff of applied changes. */
export function changeOf(uri: vscode.Uri | undefined): VersionsParams | undefined {
  return uri?.scheme === APPLIED_SCHEME ? queryOf(uri).wanted : undefined;
}

export async function fetchVersions(
  daemon: Daemon,
  wanted: VersionsParams,
): Promise<Result<"session/versions">> {
  try {
    return await daemon.call("session/versions", wanted);
  } catch (error) {
    // The daemon cannot know where this editor shows a diff as text.
    if (["too_large", "not_text"].includes(kindOf(error) ?? ""))
      (error as Error).message = "Binary, or too large to show here. See the Harness panel.";
    throw error;
  }
}

export function provideVersions(daemon: Daemon): vscode.Disposable[] {
  async function provideTextDocumentContent(uri: vscode.Uri): Promise<string> {
    const { wanted, side } = queryOf(uri);
    await daemon.ready();
    try {
      return (await fetchVersions(daemon, wanted))[side] ?? "";
    } catch (error) {
      // One binary or huge file must not keep a turn's other files from being shown.
      if (uri.scheme === APPLIED_SCHEME && codeOf(error))
        return side === "after" ? `(${messageOf(error)})` : "";
      throw error;
    }
  }
  return [PROPOSED_SCHEME, APPLIED_SCHEME].map((scheme) =>
    vscode.workspace.registerTextDocumentContentProvider(scheme, { provideTextDocumentContent }),
  );
}
