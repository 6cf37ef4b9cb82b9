import { dialog, h } from "../../../web/src/dom";
import { filter, moveBy } from "./list";
import { tabs } from "./panel";
import { flip } from "./stage";
import { seekProblem, select, state, toggleEnlarged, update } from "./state";
import { togglePlay } from "./timeline";
import { keycaps } from "./words";

interface Shortcut {
  keys: string[];
  does: string;
  run: (key: string) => void;
}

const shortcuts: Shortcut[] = [
  { keys: ["ArrowRight", "ArrowDown", "j"], does: "Next step", run: () => moveBy(1) },
  { keys: ["ArrowLeft", "ArrowUp", "k"], does: "Previous step", run: () => moveBy(-1) },
  { keys: ["PageDown", "PageUp"], does: "Ten steps on or back", run: (key) => moveBy(key === "PageDown" ? 10 : -10) },
  { keys: ["Home"], does: "The start", run: () => select(0) },
  { keys: ["End"], does: "The last step, or the live desktop", run: () => update({ following: true, playing: false }) },
  { keys: ["n", "p"], does: "Next or previous problem", run: (key) => seekProblem(key === "n" ? 1 : -1) },
  { keys: [" "], does: "Play or pause", run: () => togglePlay() },
  { keys: ["f"], does: "Flip between a step's pictures", run: () => flip() },
  { keys: ["m"], does: "Hide or show the marks", run: () => update({ marks: !state.marks }) },
  { keys: ["z"], does: "Enlarge the screen", run: () => toggleEnlarged("screen") },
  { keys: ["l"], does: "Enlarge the logs and other tabs", run: () => toggleEnlarged("panel") },
  { keys: [..."123456"], does: "Open a tab", run: (key) => update({ tab: tabs()[Number(key) - 1] ?? state.tab }) },
  { keys: ["/"], does: "Filter the steps", run: () => filter.focus() },
  { keys: ["?"], does: "This list", run: () => showHelp() },
];

export function showHelp(): void {
  const listed = state.live ? [...shortcuts, { keys: ["F8"], does: "Take over or hand back" }] : shortcuts;
  dialog("Keyboard", h("dl.facts.help", {}, ...listed.flatMap(({ keys, does }) => [h("dt", {}, ...keycaps(keys)), h("dd", {}, does)])));
}

export function listenForShortcuts(): void {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || state.control || state.asking || belongsTo(event.target as Element, event.key)) return;
    const shortcut = shortcuts.find(({ keys }) => keys.includes(event.key));
    if (!shortcut) return;
    event.preventDefault();
    shortcut.run(event.key);
  });
}

/** Reports whether the focused element has a use of its own for a key. */
function belongsTo(target: Element, key: string): boolean {
  if (target.closest("input, textarea, dialog")) return true;
  if (target.matches("[role=separator]")) return /^Arrow(Up|Down)/.test(key);
  if (target.closest("button")) return key === " ";
  return target.matches(".pane") && /^(Arrow(Up|Down)|Page|Home|End)/.test(key);
}
