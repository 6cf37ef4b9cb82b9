// Shows where a replay's screen differs from the recording's.

import { button, type Child, h, svg } from "../../../web/src/dom";
import { imageURL, type Side, state, update } from "./state";
import type { Box, Frame } from "./types";

type Size = Pick<Box, "width" | "height">;

/** The gap between a change and its box, in the screen's pixels. */
const gap = 5;
/** How much of the screen is kept around the changes when zoomed in, and the most that they are magnified. */
const surroundings = 40;
const maxZoom = 5;

const viewBox = ({ x, y, width, height }: Box) => `${x} ${y} ${width} ${height}`;

function rectangles(frame: Frame, screen: Size): SVGElement[] {
  return (frame.boxes ?? []).flatMap((box) => {
    const [x, y] = [Math.max(box.x - gap, 1), Math.max(box.y - gap, 1)];
    const width = Math.max(Math.min(box.x + box.width + gap, screen.width - 1) - x, 1);
    const height = Math.max(Math.min(box.y + box.height + gap, screen.height - 1) - y, 1);
    return [svg("rect", { class: "halo", x, y, width, height }), svg("rect", { x, y, width, height })];
  });
}

/** Draws a frame's boxes, to lie over a picture of the whole screen. */
export function boxes(frame: Frame, screen: Size): SVGElement {
  return svg("svg", { class: "boxes", viewBox: `0 0 ${screen.width} ${screen.height}` }, ...rectangles(frame, screen));
}

/** Returns a part of the screen, of the screen's shape, that has all the boxes in it. */
function around(all: Box[], screen: Size): Box {
  const [left, right] = [Math.min(...all.map((b) => b.x)), Math.max(...all.map((b) => b.x + b.width))];
  const [top, bottom] = [Math.min(...all.map((b) => b.y)), Math.max(...all.map((b) => b.y + b.height))];
  const needed = Math.max((right - left + 2 * surroundings) / screen.width, (bottom - top + 2 * surroundings) / screen.height);
  const share = Math.min(Math.max(needed, 1 / maxZoom), 1);
  const [width, height] = [screen.width * share, screen.height * share];
  const x = Math.max(0, Math.min((left + right - width) / 2, screen.width - width));
  const y = Math.max(0, Math.min((top + bottom - height) / 2, screen.height - height));
  return { x, y, width, height };
}

export function sideBySide(frame: Frame, pictures: Map<Side, string>, screen: Size): HTMLElement[] {
  const { width, height } = screen;
  const zoomed = state.zoomed && frame.boxes;
  const part = zoomed ? around(zoomed, screen) : { x: 0, y: 0, width, height };
  return ([["expected", "Expected", "the recording"], ["actual", "Actual", "the replay"]] as const).map(([side, name, source]) => {
    const figure = h("figure", {},
      h("figcaption.clip", {}, h("b", {}, name), h("span.faint", {}, ` in ${source}`)),
      svg("svg", { role: "img", "aria-label": name, viewBox: viewBox(part), class: zoomed ? "zoomed" : undefined },
        svg("image", { href: imageURL(pictures.get(side)), width, height }),
        state.marks && svg("g", { class: "boxes" }, ...rectangles(frame, screen))));
    figure.style.setProperty("--ratio", String(width / height));
    return figure;
  });
}

/** Explains the colours on one of a frame's pictures. */
export function legend(frame: Frame, side: Side): Child[] {
  const entry = (swatch: string, text: string) => h("span", {}, h(`span.swatch.${swatch}`), text);
  if (side === "diff") return [entry("differs", "Differs"), entry("masked", "Masked, so not compared"), entry("same", "The same")];
  if (!frame.boxes || !["both", "expected", "actual"].includes(side)) return [];
  const zoom = button("link", {}, () => update({ zoomed: !state.zoomed }), state.zoomed ? "Show the whole screen" : "Zoom in on the change");
  return [entry("boxed", "Where the replay differs from the recording"), side === "both" && zoom];
}
