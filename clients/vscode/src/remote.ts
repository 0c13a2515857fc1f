// Pairs with a remote daemon, and stores its token.
import * as vscode from "vscode";
import { codeOf, unreachable, RpcSocket } from "./rpc";

const settings = () => vscode.workspace.getConfiguration("harness");

export const address = () => settings().get("url", "").trim();

function endpoint(text: string): URL {
  if (!/^https?:\/\//.test(text) || !URL.canParse(text)) {
    throw new Error(`"${text}" is not a daemon's address. Write it like http://127.0.0.1:7420.`);
  }
  const { origin, pathname } = new URL(text);
  return new URL(`${origin.replace("http", "ws")}${pathname.replace(/\/*$/, "/rpc")}`);
}

// Tokens are stored by address, so that a changed setting cannot send a token to another host.
const secretName = (target: URL) => `token:${target.href}`;

export async function find(secrets: vscode.SecretStorage): Promise<{ target: URL; token: string }> {
  const target = endpoint(address());
  const token = await secrets.get(secretName(target));
  if (!token) throw new Error(`This editor is not paired with ${address()}. ${PAIR_AGAIN}`);
  return { target, token };
}

export const ONLY_ITS_DISK =
  "A paired daemon sees its own disk, but not this window's unsaved changes or errors.";
export const PAIR_AGAIN = 'Run "Harness: Pair with a Remote Daemon", or empty the setting harness.url.';

/** Asks for a pairing link, and stores the token that it yields. Returns false if the user cancels. */
export async function pair(secrets: vscode.SecretStorage): Promise<boolean> {
  const ask = (prompt: string) =>
    vscode.window.showInputBox({ title: "Pair with a daemon", prompt, ignoreFocusOut: true });
  const link = await ask("The link that `harness pair` printed, or the daemon's address");
  if (!link) return false;
  const [where = "", fragment] = link.trim().split("#");
  const target = endpoint(where);
  const code =
    new URLSearchParams(fragment).get("code") ?? (await ask("The code that `harness pair` printed"));
  if (!code) return false;
  let socket: RpcSocket | undefined;
  try {
    socket = await RpcSocket.open(target);
    const { token } = await socket.call("device/claim", { code });
    await secrets.store(secretName(target), token);
  } catch (error) {
    throw codeOf(error) ? error : unreachable(where, error);
  } finally {
    socket?.close();
  }
  await settings().update("url", where, vscode.ConfigurationTarget.Global);
  return true;
}
