// The messages that the extension and its panel post to each other.
import type { Initialized, Selection } from "../generated/protocol";

export interface Route {
  screen: string;
  id: string;
}

/** The editor's file or selection, as the message box shows it. One that is `off` is not sent. */
export interface Chip {
  id: string;
  label: string;
  title: string;
  realPath: string | null;
  context: Selection[];
  off?: boolean;
}

export interface ChipAction {
  name: "chip";
  change: "remove" | "restore" | "sent";
  id: string;
}

export interface JobPort {
  session_id: string;
  number: number;
  port: number;
}

/** A file as a session's text names it. Lines and columns count from 1. */
export interface FileReference {
  path: string;
  line?: number;
  column?: number;
}

/** The extension's commands that a slash command runs. */
export type SessionCommand = "undo" | "redo" | "rewind" | "showChanges";

/** An action that the panel asks the editor to take. */
export type Action =
  | { name: "connect" | "newSession" | "pickSession" }
  | { name: "openFile"; session_id: string; reference: FileReference }
  | { name: "runCommand"; session_id: string; command: SessionCommand }
  | { name: "showEdit"; approval_id: string }
  | { name: "openPreview"; job: JobPort }
  | ChipAction
  | { name: "showChanges"; session_id: string; turn_id?: string };

export type ToHost =
  | { type: "ready" }
  | { type: "focused"; focused: boolean }
  | { type: "call"; id: string; method: string; params: object }
  | { type: "findFiles"; id: string; session_id: string; paths: string[] }
  | { type: "messageReturned" }
  | { type: "moved"; route: Route }
  | { type: "act"; action: Action };

export type ToPanel =
  | { type: "state"; me: Initialized | null; problem: string }
  | { type: "show"; route: Route }
  | { type: "chips"; chips: Chip[] }
  | { type: "focusInput" }
  | { type: "returnMessage"; session_id: string; text: string }
  | { type: "notification"; method: string; params: unknown }
  | {
      type: "reply";
      id: string;
      result?: unknown;
      error?: { message: string; code?: number; data?: unknown };
    };
