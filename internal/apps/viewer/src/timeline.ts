// The whole run as one strip, a segment to a step, with the controls to play it.

import { button, fill, h, set, whenChanged } from "../../../web/src/dom";
import { icon } from "../../../web/src/icons";
import { moveBy } from "./list";
import { fails, frameAt, imageURL, onChange, picturesAt, select, state, stepAt, update } from "./state";
import { headline } from "./words";

const playPace = 700; // milliseconds a step

export function togglePlay(): void {
  if (!state.playing && state.index === state.steps.length) select(0);
  else if (!state.playing) select(state.index);
  update({ playing: !state.playing && !state.control });
}

export function timeline(): HTMLElement {
  const canvas = h("canvas");
  const playhead = h("div.playhead");
  const thumbnail = h("img", { alt: "" });
  const words = h("div.clip");
  const preview = h("div.preview", { hidden: true }, thumbnail, words);
  const track = h("div.track", { role: "slider", "aria-label": "Timeline", "aria-valuemin": 0, tabindex: 0 }, canvas, playhead, preview);
  const play = button("button.square.primary", { title: "Play (Space)" }, togglePlay);
  const position = h("span.position.faint.number");

  const middle = (index: number) => `${(100 * (index + 0.5)) / (state.steps.length + 1)}%`;
  const indexAt = (event: PointerEvent) => {
    const box = track.getBoundingClientRect();
    return Math.max(0, Math.min(Math.floor(((event.clientX - box.left) / box.width) * (state.steps.length + 1)), state.steps.length));
  };
  track.addEventListener("pointerdown", (event) => (track.setPointerCapture(event.pointerId), select(indexAt(event))));
  track.addEventListener("pointerleave", () => (preview.hidden = true));
  track.addEventListener("pointermove", (event) => {
    const index = indexAt(event);
    const dragging = track.hasPointerCapture(event.pointerId);
    const [picture] = picturesAt(index).values();
    preview.hidden = dragging || !picture;
    if (dragging) return select(index);
    preview.style.left = middle(index);
    if (picture) thumbnail.src = imageURL(picture);
    fill(words, index > 0 && h("span.faint.number", {}, `${index} `), ...headline(index).words);
  });

  const dark = matchMedia("(prefers-color-scheme: dark)");
  const repaint = whenChanged(() => [state.steps, track.clientWidth, dark.matches], () => paint(canvas));
  new ResizeObserver(repaint).observe(track);
  dark.addEventListener("change", repaint);
  onChange(repaint);
  onChange(() => {
    playhead.style.left = middle(state.index);
    set(track, { "aria-valuenow": state.index, "aria-valuemax": state.steps.length });
    fill(position, `${state.index} / ${state.steps.length}`);
  });

  let timer = 0;
  const advance = () => update(state.index < state.steps.length ? { index: state.index + 1 } : { playing: false });
  onChange(whenChanged(() => [state.playing], () => {
    clearInterval(timer);
    if (state.playing) timer = setInterval(advance, playPace);
    set(fill(play, icon(state.playing ? "pause" : "play")), { "aria-label": state.playing ? "Pause" : "Play" });
  }));
  return h("div.timeline", {},
    button("button.square.quiet", { "aria-label": "Previous step" }, () => moveBy(-1), icon("previous")), play,
    button("button.square.quiet", { "aria-label": "Next step" }, () => moveBy(1), icon("next")), track, position);
}

/** The colours of the segments. Later ones are painted on top, and never too thin to see. */
const tones = ["--segment", "--person", "--warn", "--bad"] as const;

function toneAt(index: number): (typeof tones)[number] {
  const step = stepAt(index);
  if (fails(frameAt(index)) || step?.action?.success === false) return "--bad";
  return step?.error ? "--warn" : step?.actor === "person" ? "--person" : "--segment";
}

function paint(canvas: HTMLCanvasElement): void {
  const scale = devicePixelRatio;
  const width = (canvas.width = canvas.clientWidth * scale);
  const height = (canvas.height = canvas.clientHeight * scale);
  const context = canvas.getContext("2d")!;
  const slot = width / (state.steps.length + 1);
  const gap = slot > 6 * scale ? 2 * scale : 0;
  for (const tone of tones) {
    context.fillStyle = getComputedStyle(canvas).getPropertyValue(tone);
    context.beginPath();
    for (let index = 0; index <= state.steps.length; index++) {
      if (toneAt(index) !== tone) continue;
      context.roundRect(Math.min(index * slot + gap / 2, width - 3 * scale), 0, Math.max(slot - gap, 3 * scale), height, 1.5 * gap);
    }
    context.fill();
  }
}
