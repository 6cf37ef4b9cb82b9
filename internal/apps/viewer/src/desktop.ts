// The live desktop, and the controls to take it over. The other end is internal/apps/live.

import { button, dialog, fill, h, toast, whenChanged } from "../../../web/src/dom";
import { icon } from "../../../web/src/icons";
import { capture } from "./input";
import { cursor, place } from "./marks";
import { shape } from "./stage";
import { onChange, state, update } from "./state";
import type { Action, Point } from "./types";

type Request = { shown: true } | { take: boolean } | { input: Action } | { leave: true } | { finish: boolean };
type Notice = { pointer?: Point; control?: boolean; exited?: boolean; error?: string };

export function connect(path: string): WebSocket {
  return new WebSocket(new URL(path, location.href.replace(/^http/, "ws")));
}

export function desktop(): { frame: HTMLElement; controls: HTMLElement } {
  const canvas = h("canvas", { role: "img", "aria-label": "The live desktop" });
  const field = h("textarea.keyboard", { "aria-label": "Keyboard of the live desktop. F8 hands it back.", tabindex: -1, autocapitalize: "off", disabled: true });
  const pointer = cursor();
  const frame = h("div.frame.desktop", {}, canvas, h("div.overlay", {}, pointer), field);
  const controls = h("div.controls");

  const socket = connect("desktop");
  const ask = (request: Request) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(request));
  const act = (input: Action) => state.control && ask({ input });
  const toggle = () => {
    field.blur();
    if (state.asking || socket.readyState !== WebSocket.OPEN) return;
    ask({ take: !state.control });
    if (!state.control) update({ asking: true, following: true, playing: false });
  };
  let hasFrame = false;
  let pointerAt: Point = { x: 0, y: 0 };

  socket.addEventListener("close", () => update({ live: false, control: false, asking: false }));
  socket.addEventListener("message", async ({ data }: MessageEvent<Blob | string>) => {
    if (typeof data === "string") {
      const notice: Notice = JSON.parse(data);
      pointerAt = notice.pointer ?? pointerAt;
      if (notice.error) toast(notice.error);
      if (notice.exited) update({ exited: true });
      if (notice.control !== undefined) update({ control: notice.control, asking: false, following: true, playing: false });
      if (notice.control && state.enlarged === "panel") update({ enlarged: null });
    } else {
      const picture = await createImageBitmap(data).finally(() => ask({ shown: true }));
      if (canvas.width !== picture.width || canvas.height !== picture.height) {
        shape(frame, (canvas.width = picture.width), (canvas.height = picture.height));
      }
      canvas.getContext("2d")?.drawImage(picture, 0, 0);
      picture.close();
      // Wait for the first frame: until then, a click cannot be mapped to a pixel.
      if (!hasFrame && state.run.agent === "person" && !state.control) toggle();
      hasFrame = true;
    }
    place(pointer, pointerAt, canvas);
  });

  capture(canvas, field, act, () => state.control && ask({ leave: true }));
  canvas.addEventListener("click", () => state.control || toast("Take over the desktop to use it: F8."));
  addEventListener("keydown", (event) => {
    if (event.key !== "F8" || event.repeat) return;
    event.preventDefault();
    toggle();
  });

  onChange(whenChanged(() => [state.live, state.control, state.asking, state.following], () => {
    frame.classList.toggle("controlled", state.control);
    field.disabled = !state.control;
    if (!state.control) {
      if (document.pointerLockElement) document.exitPointerLock();
      return void fill(controls,
        state.live && !state.following && button("button", {}, () => update({ following: true, playing: false }), "Back to live"),
        state.live && button("button.primary", { title: "F8", disabled: state.asking }, toggle, icon("person"), state.asking ? "Taking over…" : "Take over"));
    }
    const lock = () => (field.focus(), canvas.requestPointerLock());
    fill(controls,
      button("button", {}, () => askForText(act, field), "Type text…"),
      button("button", { title: "Relative motion, for a game's camera. Escape frees the pointer." }, lock, "Capture pointer"),
      button("button.bad", { title: "End the run as failed" }, () => ask({ finish: false }), "Fail"),
      button("button.good", { title: "End the run as succeeded" }, () => ask({ finish: true }), icon("check"), "Finish"),
      button("button.primary.person", { title: "F8" }, toggle, state.run.agent === "person" ? "Pause" : "Hand back"));
    queueMicrotask(() => field.focus()); // once the stage has shown the desktop: what is hidden takes no focus
  }));
  return { frame, controls };
}

/** Asks for text to paste, or for a password that the run is not to store. */
function askForText(act: (action: Action) => void, field: HTMLElement): void {
  const text = h("textarea.field", { rows: 3, required: true, autocomplete: "off", spellcheck: "false" });
  const name = h("input.field", { placeholder: "PASSWORD", pattern: "[A-Za-z_][A-Za-z0-9_]*" });
  const form = h("form", { method: "dialog" },
    h("label", {}, "Text", text),
    h("label", {}, "Name, if the text is secret", name),
    h("p.faint", {}, "The run stores only a secret's name. Give the text to a replay again with -e NAME=TEXT."),
    h("button.button.primary", {}, "Type it"));
  form.addEventListener("submit", () => act({ type: "type", text: text.value, secret: name.value || undefined }));
  dialog("Type text", form).addEventListener("close", () => field.focus());
}
