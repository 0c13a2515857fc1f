// Finds and starts the daemon on this machine.
import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";
import { messageOf } from "./rpc";

const START_MS = 60_000;

const expandHome = (path: string) => path.replace(/^~(?=\/|$)/, homedir);

/** The environment for sessions, less the extension host's variables, which would affect Electron and `code`. */
export function environment(): Record<string, string> {
  const kept = Object.entries(process.env).filter(([name]) => !/^(VSCODE|ELECTRON)_/.test(name));
  return Object.fromEntries(kept.map(([name, value]) => [name, value ?? ""]));
}

/** Reads the local daemon's socket path and token. A stopped daemon leaves none, but a killed one does. */
export async function find(): Promise<{ target: string; token: string } | undefined> {
  const state = join(expandHome(process.env.HARNESS_HOME || "~/.harness"), "state");
  try {
    const { socket } = JSON.parse(await readFile(join(state, "daemon.json"), "utf8")) as { socket: string };
    return { target: socket, token: (await readFile(join(state, "token"), "utf8")).trim() };
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw new Error(
      `Cannot read the daemon's files in ${state}: ${messageOf(error)}. Run \`harness doctor\`.`,
    );
  }
}

export async function start(): Promise<void> {
  const program = expandHome(vscode.workspace.getConfiguration("harness").get<string>("path") || "harness");
  // Run from the home folder: in the project, a relative name could find one of the project's programs.
  const options = { cwd: homedir(), env: environment(), timeout: START_MS };
  try {
    await promisify(execFile)(program, ["daemon", "start"], options);
  } catch (error) {
    const { code, stderr } = error as { code?: unknown; stderr?: string };
    if (code === "ENOENT" || code === "EACCES") {
      throw new Error(
        `Cannot run "${program}". Install Harness, or give its path in the setting harness.path.`,
      );
    }
    throw new Error(stderr?.trim() || `"${program} daemon start" failed. Run it in a terminal to see why.`);
  }
}
