import { h } from "../../../web/src/dom";

const keyStride = 40; // pixels

/** The panel's top edge, which sets its height. The style sheet keeps that within bounds. */
export function splitter(): HTMLElement {
  const edge = h("div.splitter", { role: "separator", "aria-label": "Height of the tabs", title: "Drag to resize", tabindex: 0 });
  const panel = () => edge.parentElement!.getBoundingClientRect();
  const moveTo = (y: number) => edge.closest("main")?.style.setProperty("--panel", `${panel().bottom - y}px`);
  edge.addEventListener("pointerdown", (event) => (event.preventDefault(), edge.setPointerCapture(event.pointerId)));
  edge.addEventListener("pointermove", (event) => edge.hasPointerCapture(event.pointerId) && moveTo(event.clientY));
  edge.addEventListener("keydown", ({ key }) => {
    if (key === "ArrowUp") moveTo(panel().top - keyStride);
    if (key === "ArrowDown") moveTo(panel().top + keyStride);
  });
  return edge;
}
