// Finds the errors that the editor's language servers report since a turn changed files.
import { readFile, stat } from "node:fs/promises";
import { extname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import type { Diagnostic } from "../generated/protocol";
import type { Buffers } from "./buffers";
import { isWithin, realPath } from "./paths";
import { fileOf } from "./tabs";

// A language server says nothing of a file that stays free of errors, so silence counts as a report after this long.
const SILENCE_MS = 5000;
// After a change, the longest wait for a report, and the pause that ends a run of reports.
const REPORT_MS = 1400;
const QUIET_MS = 300;
const POLL_MS = 50;
const MAX_FILE_BYTES = 1 << 20;
const MAX_MESSAGE = 1000;
const MAX_SOURCE = 40;

/** What one session's turn is compared with. Files are named by their real paths. */
class Baseline {
  /** Each file's errors before the turn changed anything. */
  errors = new Map<string, string[]>();
  /** The files for which `errors` is no guide, since they were just opened or typed in. */
  unknown = new Set<string>();
  /** The lines of the files that the daemon last had saved. */
  readonly lines = new Map<string, Set<string>>();
  /** The changed files, each with the lines that the turn is known to have written. */
  readonly written = new Map<string, Set<string>>();
  /** The last change, until a `diagnose` has waited for it. */
  fresh: { at: number; paths: string[] } | undefined;
}

export class Diagnostics implements vscode.Disposable {
  private readonly turns = new Map<string, Baseline>();
  /** When each file was last opened or typed in, until a language server reports on it. */
  private readonly disturbed = new Map<string, number>();
  /** By file extension: whether a language server has ever reported. It is missing until one wait has shown that. */
  private readonly covered = new Map<string, boolean>();
  private lastReport = 0;
  private readonly listeners: vscode.Disposable;

  constructor(buffers: Buffers) {
    for (const { uri } of vscode.workspace.textDocuments) void this.disturb(uri);
    this.listeners = vscode.Disposable.from(
      buffers.onType((uri) => this.disturb(uri)),
      vscode.workspace.onDidOpenTextDocument(({ uri }) => this.disturb(uri)),
      // Some servers report only on files that have a tab.
      vscode.window.tabGroups.onDidChangeTabs(({ opened }) => {
        for (const uri of opened.flatMap((tab) => fileOf(tab) ?? [])) void this.disturb(uri);
      }),
      vscode.languages.onDidChangeDiagnostics(({ uris }) => {
        for (const uri of uris) void this.onReport(uri);
      }),
    );
  }

  /** Notes the errors and lines that there are now, since the session may be about to change `paths`. */
  async beforeChange(sessionId: string, paths: string[]): Promise<void> {
    const turn = this.turn(sessionId);
    const errors = new Map([...(await currentErrors())].map(([path, all]) => [path, all.map(keyOf)]));
    for (const [path, at] of this.disturbed) if (Date.now() - at > SILENCE_MS) this.disturbed.delete(path);
    if (!turn.written.size) [turn.errors, turn.unknown] = [errors, new Set(this.disturbed.keys())];
    turn.lines.clear();
    for (const path of paths) {
      const lines = await readLines(path);
      if (!lines) continue;
      turn.lines.set(path, new Set(lines));
      if (!turn.written.has(path) && !this.disturbed.has(path) && turn.unknown.delete(path))
        turn.errors.set(path, errors.get(path) ?? []);
    }
  }

  async afterChange(sessionId: string, paths: string[]): Promise<void> {
    const turn = this.turn(sessionId);
    turn.fresh = { at: Date.now(), paths: [...(turn.fresh?.paths ?? []), ...paths] };
    for (const path of paths) {
      const [before, written] = [turn.lines.get(path), turn.written.get(path) ?? new Set<string>()];
      turn.written.set(path, written);
      if (!before) continue;
      turn.lines.delete(path);
      for (const line of (await readLines(path)) ?? []) if (!before.has(line)) written.add(line);
      await openHidden(path);
    }
  }

  /** The errors that are new in this turn, those of the changed files first. */
  async newErrors(sessionId: string): Promise<Diagnostic[]> {
    const turn = this.turns.get(sessionId);
    if (!turn?.written.size) return [];
    await this.waitForReports(turn);
    const dirty = await realPaths(vscode.workspace.textDocuments.filter((each) => each.isDirty));
    const found: Diagnostic[] = [];
    for (const [path, errors] of await currentErrors()) {
      if (dirty.includes(path)) continue;
      const written = turn.written.get(path);
      const lines = written?.size ? await readLines(path) : undefined;
      const isWritten = ({ range }: vscode.Diagnostic) =>
        Boolean(written?.has(lines?.[range.start.line] ?? ""));
      const [others, own] = [errors.filter((each) => !isWritten(each)), errors.filter(isWritten)];
      // Of several alike, those on other lines are taken for the old ones.
      const added = without(turn.unknown.has(path) ? own : [...others, ...own], turn.errors.get(path) ?? []);
      found.push(...added.map((error) => describe(path, error)));
    }
    return found.sort((a, b) => Number(turn.written.has(b.path)) - Number(turn.written.has(a.path)));
  }

  endTurn(sessionId: string): void {
    this.turns.delete(sessionId);
  }

  endAllTurns(): void {
    this.turns.clear();
  }

  dispose(): void {
    this.listeners.dispose();
  }

  private turn(sessionId: string): Baseline {
    const turn = this.turns.get(sessionId) ?? new Baseline();
    this.turns.set(sessionId, turn);
    return turn;
  }

  private async disturb(uri: vscode.Uri): Promise<void> {
    if (uri.scheme !== "file") return;
    const path = await realPath(uri.fsPath);
    this.disturbed.set(path, Date.now());
    for (const turn of this.turns.values()) turn.unknown.add(path);
  }

  private async onReport(uri: vscode.Uri): Promise<void> {
    if (uri.scheme !== "file") return;
    this.lastReport = Date.now();
    this.covered.set(extname(uri.fsPath), true);
    this.disturbed.delete(await realPath(uri.fsPath));
  }

  /** Waits for the language servers after a change, unless none has ever reported on that kind of file. */
  private async waitForReports(turn: Baseline): Promise<void> {
    const { fresh } = turn;
    turn.fresh = undefined;
    const kinds = fresh?.paths.map((path) => extname(path)) ?? [];
    if (!fresh || kinds.every((kind) => this.covered.get(kind) === false)) return;
    const settled = () => this.lastReport > fresh.at && Date.now() - this.lastReport > QUIET_MS;
    while (Date.now() - fresh.at < REPORT_MS && !settled()) await sleep(POLL_MS);
    for (const kind of kinds) if (!this.covered.has(kind)) this.covered.set(kind, false);
  }
}

const realPaths = (all: readonly { uri: vscode.Uri }[]) =>
  Promise.all(all.map(({ uri }) => realPath(uri.fsPath)));

/** Identifies an error wherever its line has moved. */
const keyOf = ({ source, message }: vscode.Diagnostic) => `${source} ${message}`;

/** Leaves out one error for each of `keys`. */
function without(errors: vscode.Diagnostic[], keys: string[]): vscode.Diagnostic[] {
  const left = [...keys];
  return errors.filter((error) => {
    const index = left.indexOf(keyOf(error));
    if (index >= 0) left.splice(index, 1);
    return index < 0;
  });
}

const describe = (path: string, { range, message, source }: vscode.Diagnostic): Diagnostic => ({
  path,
  line: range.start.line + 1,
  message: [...message].slice(0, MAX_MESSAGE).join(""),
  source: source?.slice(0, MAX_SOURCE) || null,
});

async function currentErrors(): Promise<Map<string, vscode.Diagnostic[]>> {
  const files = vscode.languages.getDiagnostics().flatMap(([uri, all]) => {
    const errors = all.filter(({ severity }) => severity === vscode.DiagnosticSeverity.Error);
    return uri.scheme === "file" && errors.length ? [{ uri, errors }] : [];
  });
  const paths = await realPaths(files);
  return new Map(files.map(({ errors }, index) => [paths[index] ?? "", errors]));
}

/** A file's lines, which are none if it does not exist. Undefined for a folder or a large file. */
async function readLines(path: string): Promise<string[] | undefined> {
  const found = await stat(path).catch(() => undefined);
  if (!found) return [];
  if (!found.isFile() || found.size > MAX_FILE_BYTES) return undefined;
  return (await readFile(path, "utf8").catch(() => undefined))?.split(/\r?\n/);
}

/** Opens a file without a tab, under its name in the workspace, since many servers report only on open files. */
async function openHidden(path: string): Promise<void> {
  if ((await realPaths(vscode.workspace.textDocuments)).includes(path)) return;
  for (const { uri } of vscode.workspace.workspaceFolders ?? []) {
    const root = await realPath(uri.fsPath);
    if (!isWithin(root, path)) continue;
    vscode.workspace
      .openTextDocument(vscode.Uri.joinPath(uri, path.slice(root.length)))
      .then(undefined, () => {});
    return;
  }
}
