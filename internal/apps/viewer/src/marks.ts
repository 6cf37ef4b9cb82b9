// Draws an action on the screenshot that it was chosen at.

import { type Child, h, svg } from "../../../web/src/dom";
import type { Action, Observation, Point } from "./types";
import { detailOf, keycaps, keysOf, verbOf } from "./words";

/** Puts an element at a point of the screen, whatever size that is shown at. */
export function place<E extends HTMLElement>(element: E, at: Point, screen: { width: number; height: number }): E {
  element.style.left = `${(100 * (at.x + 0.5)) / screen.width}%`;
  element.style.top = `${(100 * (at.y + 0.5)) / screen.height}%`;
  return element;
}

export function cursor(): HTMLElement {
  return h("div.cursor", {}, svg("svg", { viewBox: "0 0 14 20" }, svg("path", { d: "M1 1v15l4-3.7 2.8 6.2 2.5-1.1-2.8-6H13z" })));
}

export function marks(action: Action, screen: Observation): Child[] {
  const way = wayOf(action, screen);
  const [start, end] = [way[0], way.at(-1)];
  const drawn: Child[] = [];
  if (start && end) {
    const points = way.map((p) => `${p.x},${p.y}`).join(" ");
    const label = h("span.label", {}, verbOf(action), action.type === "scroll" && ` ${detailOf(action)}`);
    label.classList.toggle("flipped", end.x > screen.width * 0.8);
    drawn.push(
      way.length > 1 && svg("svg", { class: "way", viewBox: `0 0 ${screen.width} ${screen.height}` },
        svg("polyline", { class: "halo", points }), svg("polyline", { points })),
      way.length > 1 && place(h("div.origin"), start, screen),
      place(h("div.target", {}, label), end, screen));
  }
  const keys = keysOf(action);
  if (keys.length > 0 || action.type === "type") {
    drawn.push(h("div.keys", {}, h("span.verb", {}, start ? "With" : verbOf(action)), ...keycaps(keys), !start && h("span.clip", {}, detailOf(action))));
  }
  return drawn;
}

/** Returns where the pointer goes during an action. */
function wayOf(action: Action, { pointer, width, height }: Observation): Point[] {
  if (action.path) return action.path;
  const at = { x: action.x ?? pointer.x, y: action.y ?? pointer.y };
  const { dx = 0, dy = 0 } = action;
  if (action.type !== "scroll" && (dx || dy)) {
    return [at, { x: Math.max(0, Math.min(at.x + dx, width - 1)), y: Math.max(0, Math.min(at.y + dy, height - 1)) }];
  }
  return ["click", "move", "scroll"].includes(action.type) || action.button || action.buttons ? [at] : [];
}
