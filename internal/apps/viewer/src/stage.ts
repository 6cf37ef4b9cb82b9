// The screenshot of the selected step, or the live desktop in its place.

import { button, fill, h, set, whenChanged } from "../../../web/src/dom";
import { icon } from "../../../web/src/icons";
import { boxes, legend, sideBySide } from "./compare";
import { cursor, marks, place } from "./marks";
import { frameAt, imageURL, onChange, picturesAt, showsDesktop, sideAt, type Side, state, stepAt, toggleEnlarged, update } from "./state";
import { headline } from "./words";

const sideNames: Record<Side, string> = {
  before: "Before", after: "After", final: "Seconds later", both: "Side by side", expected: "Expected", actual: "Actual", diff: "Difference",
};

/** Gives a frame its picture's shape. The style sheet fits it to the stage. */
export function shape(frame: HTMLElement, width: number, height: number): void {
  frame.style.setProperty("--width", String(width));
  frame.style.setProperty("--height", String(height));
}

/** Shows the step's next picture. */
export function flip(): void {
  const sides = [...picturesAt(state.index).keys()];
  update({ side: sides[(sides.findIndex((side) => side === sideAt(state.index)) + 1) % sides.length] ?? state.side });
}

export function stage(desktop?: { frame: HTMLElement; controls: HTMLElement }): HTMLElement {
  const image = h("img", { draggable: "false" });
  const overlay = h("div.overlay");
  const frame = h("div.frame", {}, image, overlay);
  const pair = h("div.pair");
  const key = h("div.legend");
  const notice = h("p.empty");
  const caption = h("div.caption.clip");
  const sides = h("div.segments", { role: "group", "aria-label": "Picture" });

  const say = (text: string) => {
    fill(notice, text).hidden = !text || showsDesktop();
    frame.hidden = Boolean(text) || showsDesktop() || sideAt(state.index) === "both";
    pair.hidden = Boolean(text) || showsDesktop() || sideAt(state.index) !== "both";
  };
  image.addEventListener("load", () => (shape(frame, image.naturalWidth, image.naturalHeight), say("")));
  image.addEventListener("error", () => say(`This screenshot is missing, or agentbox has stopped serving it. To open the run again: agentbox view ${state.run.id}`));

  onChange(whenChanged(() => [state.index, state.side, state.marks, state.zoomed, state.run.status, stepAt(1), showsDesktop(), state.control, state.asking], () => {
    const { index } = state;
    const step = stepAt(index);
    const pictures = picturesAt(index);
    const side = sideAt(index);
    if (desktop) desktop.frame.hidden = !showsDesktop();
    sides.hidden = showsDesktop() || pictures.size < 2;
    const compared = frameAt(index);
    const refocus = key.contains(document.activeElement);
    fill(key, ...(compared && side && !showsDesktop() ? legend(compared, side) : []));
    if (refocus) key.querySelector("button")?.focus();
    if (showsDesktop()) {
      fill(caption, h(`span.pill.${state.control ? "person" : "busy"}`, {}, state.control ? "You have the desktop" : "Live"),
        state.control && h("span.faint", {}, " What you do is recorded as steps."),
        state.asking && h("span.faint", {}, " The desktop is yours once the action in flight has ended."));
      return say("");
    }
    fill(caption, step && h("span.faint.number", {}, `Step ${index} `), ...headline(index).words);
    const focused = sides.contains(document.activeElement);
    fill(sides, ...[...pictures.keys()].map((each) =>
      button(each === "diff" || each === "both" ? "bad" : "", { "aria-pressed": each === side }, () => update({ side: each }), sideNames[each])));
    if (focused) sides.querySelector<HTMLElement>("[aria-pressed=true]")?.focus();
    if (!side) return say(state.run.status === "running" ? "Waiting for the first step." : "The run ended before its first screenshot.");

    say("");
    set(image, { src: imageURL(pictures.get(side)), alt: `Step ${index}: ${sideNames[side].toLowerCase()}` });
    const screen = stepAt(1)?.observation ?? { width: 1280, height: 800 };
    if (side === "both" && compared) fill(pair, ...sideBySide(compared, pictures, screen));
    const drawn = side === "before" && step?.action ? marks(step.action, step.observation) : [];
    if (compared && (side === "expected" || side === "actual")) drawn.push(boxes(compared, screen));
    const seen = side === "after" ? step?.after : undefined;
    set(fill(overlay, ...drawn, seen && place(cursor(), seen.pointer, seen)), { hidden: !state.marks });
    overlay.classList.toggle("refused", Boolean(step?.error));

    const next = picturesAt(index + 1).get(side);
    if (next && !state.images) new Image().src = imageURL(next);
  }));
  const enlarge = button("button.square.quiet", { title: "Enlarge (Z)", "aria-label": "Enlarge" }, () => toggleEnlarged("screen"), icon("enlarge"));
  onChange(() => set(enlarge, { "aria-pressed": state.enlarged === "screen" }));
  return h("section.stage", {},
    h("div.toolbar", {}, caption, sides, desktop?.controls, enlarge),
    h("div.screen", {}, frame, pair, desktop?.frame, notice), key);
}
