// The editor's file and selections, as chips of the message box.
import type { Chip, ChipAction } from "../src/messages";
import { type Folders, isInProject } from "../src/projects";
import { act, listen } from "./host";

let chips: Chip[] = [];

export function followEditor(changed: () => void): void {
  listen((message) => {
    if (message.type !== "chips") return;
    chips = message.chips;
    changed();
  });
}

export function editorChips(info: Folders) {
  // A selection from elsewhere is asked about as it is sent. A file that is merely open is not worth a question.
  const offered = chips.filter(
    ({ context, realPath }) => context[0]?.text || (realPath && isInProject(realPath, info)),
  );
  const params = { context: offered.filter(({ off }) => !off).flatMap(({ context }) => context) };
  return offered.map(({ id, label, title, off }) => {
    const does = (change: ChipAction["change"]) => () => act({ name: "chip", change, id });
    return {
      label,
      title,
      params,
      remove: does("remove"),
      ...(off ? { restore: does("restore") } : { sent: does("sent") }),
    };
  });
}
