// The list of steps. Only the rows in sight exist, so its cost does not grow with the run.

import { fill, h, set, whenChanged } from "../../../web/src/dom";
import { icon } from "../../../web/src/icons";
import { fails, frameAt, onChange, select, showStep, state, stepAt, update } from "./state";
import type { Step } from "./types";
import { clock, headline, messageOf, startOf } from "./words";

const rowHeight = 52;
const spareRows = 6;

export const filter = h("input.field", { type: "search", placeholder: "Filter steps", "aria-label": "Filter steps" });

/** The indexes of the steps that pass the filter. */
let shown: number[] = [];

/** Selects the step a number of rows away in the list as it is filtered. */
export function moveBy(rows: number): void {
  const ahead = rows > 0 ? shown.filter((i) => i > state.index) : shown.filter((i) => i < state.index).reverse();
  select(ahead[Math.min(Math.abs(rows), ahead.length) - 1] ?? state.index);
}

export function list(): HTMLElement {
  const rows = h("div.rows");
  const scroller = h("div.scroller", { role: "listbox", "aria-label": "Steps", tabindex: 0 }, rows);

  const refilter = whenChanged(() => [state.steps, filter.value], () => {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    shown = Array.from({ length: state.steps.length + 1 }, (_, i) => i);
    if (words.length > 0) shown = shown.filter((i) => words.every((word) => textAt(i).includes(word)));
    rows.style.height = `${shown.length * rowHeight}px`;
  });
  const reveal = whenChanged(() => [state.index, filter.value], () => {
    const top = Math.max(0, shown.indexOf(state.index)) * rowHeight;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, top + 2 * rowHeight - scroller.clientHeight), top - rowHeight);
  });
  const first = () => Math.max(0, Math.floor(scroller.scrollTop / rowHeight) - spareRows);
  const draw = whenChanged(() => [shown, state.index, first(), scroller.clientHeight], () => {
    const inSight = shown.slice(first(), first() + Math.ceil(scroller.clientHeight / rowHeight) + 2 * spareRows);
    rows.style.paddingTop = `${first() * rowHeight}px`;
    fill(rows, ...inSight.map(row), shown.length === 0 && h("p.empty", {}, "No step matches."));
    set(scroller, { "aria-activedescendant": inSight.includes(state.index) && `step-${state.index}` || undefined });
  });
  onChange(() => (refilter(), reveal(), draw()));
  onChange(() => (filter.disabled = state.control)); // every key is the desktop's then

  scroller.addEventListener("scroll", draw, { passive: true });
  new ResizeObserver(draw).observe(scroller);
  filter.addEventListener("input", () => (refilter(), update())); // at once: Enter may come within the frame
  filter.addEventListener("keydown", (event) => {
    if (event.key === "Escape") filter.value = "";
    else if (event.key === "Enter" || event.key === "ArrowDown") select(shown[0] ?? state.index);
    else return;
    event.preventDefault();
    scroller.focus();
    update();
  });
  return h("nav.steps", {}, h("div.search", {}, filter, h("kbd", {}, "/")), scroller);
}

const searchable = new WeakMap<Step, string>();

/** Returns the text that the filter searches: the step's row, and what the row leaves out or words differently. */
function textAt(index: number): string {
  const step = stepAt(index);
  let text = step && searchable.get(step);
  if (text) return text;
  const inRow = [...row(index).children].map((cell) => cell.textContent);
  const behind = [step?.actor, step?.message, step?.error && `refused ${step.error}`, frameAt(index)?.verdict, ...Object.values(step?.action ?? {})];
  text = [...inRow, ...behind].join(" ").toLowerCase();
  if (step) searchable.set(step, text);
  return text;
}

function row(index: number): HTMLElement {
  const step = stepAt(index);
  const frame = frameAt(index);
  const { icon: name, tone, words } = headline(index);
  const below = step ? step.error || messageOf(step) || (step.actor === "person" ? "By hand" : "") : stepAt(1)?.observation.title;
  const element = h(`div.row.${tone}`,
    { id: `step-${index}`, role: "option", "aria-selected": index === state.index, "aria-posinset": index + 1, "aria-setsize": state.steps.length + 1 },
    h("span.badge", {}, icon(name)),
    h("span.clip", {}, ...words),
    h("span.when.number", {}, step ? `${index}` : ""),
    h("span.clip.faint.below", {}, frame && fails(frame) && h("em", {}, `Replay ${frame.verdict} `), below?.slice(0, 200)),
    h("span.when.number", {}, step && clock(startOf(step))));
  // Not on click: the rows of a run that goes on may be replaced between down and up.
  element.addEventListener("mousedown", () => showStep(index));
  return element;
}
