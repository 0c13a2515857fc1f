// Lists the running jobs of the window's session, to open a preview or their output.
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { escapeText } from "./notify";
import type { Panel } from "./panel";
import { openPreview } from "./previews";

export async function pickJob(daemon: Daemon, panel: Panel, id: string): Promise<void> {
  const { jobs } = await daemon.call("job/list", { session_id: id });
  const running = jobs.filter(({ state }) => state === "running");
  const showAll = () => panel.show({ screen: "jobs", id });
  const previews = running.flatMap(({ session_id, number, command, ports }) =>
    ports.map(({ port }) => ({
      label: `$(globe) Open port ${port}`,
      description: escapeText(command),
      open: () => openPreview(daemon, { session_id, number, port }),
    })),
  );
  if (!previews.length) return showAll();
  const items = [
    ...previews,
    { label: "$(output) Show jobs", description: "Read their output, or stop one", open: showAll },
  ];
  await (await vscode.window.showQuickPick(items, { placeHolder: "The session's running jobs" }))?.open();
}
