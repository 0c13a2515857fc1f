// One listed file's diff: loaded in parts, coloured, with comments on its lines and a way to take back each hunk.
import { diffOf, locate, rangeLabel, rangeOf } from "../comments.js";
import { plural } from "../labels.js";
import { html, useEffect, useLayoutEffect, useMemo, useRef, useState } from "../vendor/htm-preact.mjs";
import { Comment } from "./comments.js";
import { drawCode, parse, useHighlighters } from "./diff.js";
import { useWatch } from "./hooks.js";
import { Button, ErrorMessage, markInvisible } from "./parts.js";

// A long hunk is coloured and drawn in blocks, so that a further part or a comment redraws little.
const BLOCK_ROWS = 500;
const MOVES = { ArrowUp: -1, ArrowDown: 1, PageUp: -20, PageDown: 20 };

/** Fetches the first `parts` parts of the diff. After a change to the file, the old text stays until the new is here. */
function useParts({ connection, params, onStale }, { path, version }, parts) {
  const [loaded, setLoaded] = useState({ parts: 0 });
  useEffect(() => {
    if (!connection.online) return;
    let current = true;
    (async () => {
      let found = loaded.version === version ? loaded : { version, text: "", parts: 0, next_offset: 0 };
      try {
        while (current && found.parts < parts && found.next_offset !== null) {
          const { diff, ...rest } = await connection.call("changes/file", { ...params, path, file_version: version, offset: found.next_offset });
          found = { version, text: found.text + diff, parts: found.parts + 1, ...rest };
        }
      } catch (error) {
        found = { ...loaded, error: error.message };
        if (error.data?.kind === "stale") onStale();
      }
      if (current) setLoaded(found);
    })();
    return () => (current = false);
  }, [version, parts, connection.online]);
  return loaded;
}

/** Groups a file's rows into blocks. A block that starts a hunk has its `header`, and each line its `index` in `lines`. */
function blocksOf(text) {
  const [blocks, lines] = [[], []];
  for (const row of text ? parse(text) : []) {
    if (row.sign) row.index = lines.push(row) - 1;
    if (!row.sign && row.text.startsWith("@@")) blocks.push({ header: row.text, rows: [], start: lines.length });
    else if (blocks.at(-1).rows.length < BLOCK_ROWS) blocks.at(-1).rows.push(row);
    else blocks.push({ rows: [row], start: row.index });
  }
  return { blocks, lines };
}

/** `placed` has the comments on the block's lines, each with the indexes `from` and `to`. */
function Block({ block: { rows, start }, stamp, path, highlighters, placed, comments, drawComment }) {
  const code = useMemo(() => drawCode(highlighters, path, rows), [stamp, highlighters]);
  function line({ kind, sign, text, before, after, index }, position) {
    if (!sign) return html`<div class="hunk" key="note ${position}">${markInvisible(text)}</div>`;
    const chosen = placed.some(({ from, to }) => from <= index && index <= to);
    const numbers = html`<span class="number before" data-number=${before} /><span class="number after" data-number=${after} /><span class="sign">${sign}</span>`;
    const label = `Comment on ${kind === "same" ? "" : `${kind} `}line ${after ?? before}`;
    return html`<div key=${index}>
      <div class="line ${kind} ${chosen ? "chosen" : ""}" data-line=${index}>
        ${comments
          ? html`<button type="button" class="gutter" tabindex=${index === start ? 0 : -1} aria-label=${label} aria-pressed=${String(chosen)}>${numbers}</button>`
          : html`<span class="gutter">${numbers}</span>`}
        ${code[position]}
      </div>
      ${placed.filter(({ comment, to }) => comment && to === index).map(drawComment)}
    </div>`;
  }
  return useMemo(() => rows.map(line), [code, JSON.stringify(placed), placed.length && `${comments.editing} ${comments.editingIn}`]);
}

/** Finds each of the file's comments in the diff as it now is, and records where a comment has moved to. */
function usePlaces({ comments, params }, path, lines, complete) {
  const own = comments.all.filter((each) => each.path === path);
  const places = own.map((comment) => {
    const from = locate(comment, lines);
    return { comment, from, to: from < 0 ? -1 : Math.min(from + comment.count, lines.length) - 1 };
  });
  useEffect(() => {
    for (const { comment, from, to } of places.filter(({ comment }) => complete && comment.diff === diffOf(params))) {
      const now = from < 0 ? { outdated: true } : { ...rangeOf(lines, from, to), outdated: false };
      if (now.outdated !== Boolean(comment.outdated) || (from >= 0 && rangeLabel(now) !== rangeLabel(comment))) comments.move(comment.id, now);
    }
  }, [lines]);
  return places;
}

/** `review` is as for `ChangedFiles`, and `path` is the file's absolute one. The ref `shown` gets the version on screen. */
export function FileDiff({ review, file, path, shown }) {
  const { comments, takeBack, off, why } = review;
  const diff = diffOf(review.params);
  const editing = comments.editingIn === diff && comments.editing;
  const [parts, setParts] = useState(1);
  const highlighters = useHighlighters();
  const loaded = useParts(review, file, parts);
  const { blocks, lines } = useMemo(() => blocksOf(loaded.text), [loaded.text]);
  shown.current = loaded.version;
  const complete = loaded.next_offset === null;
  const places = usePlaces(review, path, lines, complete);
  const box = useRef();
  // Where a range that Shift and the arrows are making began.
  const anchor = useRef(null);
  const [range, setRange] = useState(null);
  const mayComment = review.connection.may("session/send");
  useWatch(comments);
  const focusLine = (index) => box.current.querySelector(`[data-line="${index}"] button`)?.focus();
  // The button for more goes with the last part, and must not take the keyboard's place with it.
  const firstNew = useRef(null);
  useLayoutEffect(() => void (complete && firstNew.current !== null && (focusLine(firstNew.current), (firstNew.current = null))), [lines]);

  const between = (one, other) => rangeOf(lines, Math.min(one, other), Math.max(one, other));
  const lineOf = ({ target }) => Number(target.closest("[data-line]")?.dataset.line ?? NaN);
  function onClick(event) {
    const index = lineOf(event);
    // A click that ends a selection of text is for copying.
    if (Number.isNaN(index) || (!event.target.closest("button") && !event.shiftKey && !getSelection().isCollapsed)) return;
    const open = places.find(({ comment, from }) => comment.id === editing && from >= 0);
    if (open && !range && (event.shiftKey || !open.comment.text.trim())) {
      comments.move(open.comment.id, between(index < open.from ? open.to : open.from, index));
    } else comments.start(path, between(anchor.current ?? index, index), diff);
    anchor.current = null;
    setRange(null);
  }
  function onKeyDown(event) {
    const index = lineOf(event);
    if (Number.isNaN(index) || !Object.hasOwn(MOVES, event.key)) return;
    event.preventDefault();
    const next = Math.max(0, Math.min(index + MOVES[event.key], lines.length - 1));
    anchor.current = event.shiftKey ? (anchor.current ?? index) : null;
    setRange(event.shiftKey ? { from: Math.min(anchor.current, next), to: Math.max(anchor.current, next) } : null);
    focusLine(next);
  }

  const drawComment = ({ comment, to }) =>
    html`<${Comment} key=${comment.id} comments=${comments} comment=${comment} place=${to < 0 && file.path}
      editing=${editing === comment.id} onEdit=${(id) => comments.edit(id, diff)} onClose=${() => focusLine(Math.max(to, 0))} />`;
  const lastHunk = blocks.findLastIndex(({ header }) => header);
  function drawBlock(block, number) {
    const { header, rows, start } = block;
    const [first, last] = [rows.find(({ sign }) => sign)?.index, rows.findLast(({ sign }) => sign)?.index];
    const placed = [...places, ...(range ? [range] : [])].filter(({ from, to }) => from <= last && to >= first);
    // A hunk can be taken back only once all of it is here to read.
    const offered = takeBack && file.status === "modified" && (complete || number < lastHunk);
    return html`<div key=${number}>
      ${header &&
      html`<div class="hunk row">
        <span class="grow">${header}</span>
        ${offered &&
        html`<${Button} kind="small" off=${off} why=${why} guard=${loaded.version} onClick=${() => takeBack({ ...file, version: loaded.version }, header)}
          aria-label="Take back hunk at line ${lines[start]?.after ?? lines[start]?.before} of ${file.path}">Take back hunk<//>`}
      </div>`}
      <${Block} block=${block} stamp="${loaded.version} ${rows.length} ${rows.at(-1)?.text.length}" path=${path} highlighters=${highlighters}
        placed=${placed} comments=${mayComment && comments} drawComment=${drawComment} />
    </div>`;
  }

  if (loaded.text === undefined) return loaded.error ? html`<${ErrorMessage} text=${loaded.error} />` : html`<p class="note" role="status">Loading…</p>`;
  const digits = String(Math.max(lines.at(-1)?.before ?? 0, lines.at(-1)?.after ?? 0)).length;
  const more = () => ((firstNew.current = lines.length), setParts(parts + 1));
  return html`<div class="diff" role="group" aria-label="Diff of ${file.path}" ref=${box} style=${{ "--digits": String(digits) }}
      onClick=${mayComment ? onClick : null} onKeyDown=${onKeyDown}>
      ${complete && places.filter(({ comment, from }) => from < 0 && comment.diff === diff).map(drawComment)} ${blocks.map(drawBlock)}
    </div>
    ${!loaded.text && html`<p class="note">Only hidden text, such as a secret, has changed.</p>`}
    <${ErrorMessage} text=${loaded.error} />
    ${!complete &&
    html`<div class="row wrap file-actions">
      <span class="quiet grow" role="status">${plural(loaded.lines_left, "more line")}</span>
      <${Button} kind="small" off=${!loaded.error && loaded.parts < parts} why="It is loading." data-repeats onClick=${more}>Show more<//>
    </div>`}`;
}
