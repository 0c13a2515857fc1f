// Formats durations, costs and token counts as the command line does.

export function formatDuration(ms) {
  const seconds = Math.round(ms / 1000);
  const two = (number) => String(Math.floor(number) % 60).padStart(2, "0");
  if (ms < 1000) return `${ms}ms`;
  if (seconds < 60) return `${(ms / 1000).toFixed(1)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m${two(seconds)}s`;
  return `${Math.floor(seconds / 3600)}h${two(seconds / 60)}m`;
}

/** Formats the time since `started`. The daemon's clock may be ahead of this one. */
export function formatAge(started) {
  const ms = Math.max(0, Date.now() - Date.parse(started));
  if (ms < 60_000) return `${Math.floor(ms / 1000)}s`;
  return ms < 3_600_000 ? `${Math.floor(ms / 60_000)}m` : formatDuration(ms);
}

/** Formats a cost with up to four decimals, since a step often costs less than a cent. */
export function formatCost(cost) {
  if (cost === null || cost === undefined) return "cost unknown";
  return `$${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`;
}

export const tokens = (usage, side) => `${usage.estimated ? "~" : ""}${usage[`${side}_tokens`].toLocaleString()}`;
export const cached = (usage) => `${Math.floor((100 * usage.cache_read_tokens) / (usage.input_tokens || 1))}% cached`;
export const formatUsage = (usage) => `${tokens(usage, "input")} in (${cached(usage)}) · ${tokens(usage, "output")} out`;

/** Gives the local start of a day as an ISO time, with that day's own offset from UTC. */
export function midnight(daysAgo) {
  const now = new Date();
  const day = new Date(now.getFullYear(), now.getMonth(), now.getDate() - daysAgo);
  const east = -day.getTimezoneOffset();
  const written = (ms) => new Date(ms).toISOString();
  const offset = (east < 0 ? "-" : "+") + written(Math.abs(east) * 60_000).slice(11, 16);
  return written(day.getTime() + east * 60_000).slice(0, 19) + offset;
}
