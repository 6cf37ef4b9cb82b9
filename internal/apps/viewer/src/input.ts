// Turns what a person does over the live desktop into elementary actions.

import type { Action, Point } from "./types";

const buttons = ["left", "middle", "right", "back", "forward"];
const modifiers = { shift: "shiftKey", ctrl: "ctrlKey", alt: "altKey", super: "metaKey" } as const;
/** Keys that are not sent themselves. Only the characters that they produce are. */
const localKeys = /^(Dead|Process|Unidentified|Compose|AltGraph|CapsLock|NumLock|Fn)$/;
/** The characters that have a key to themselves on the sandbox's keyboard. */
const plainKeys = /^[a-z0-9 `\-=[\]\\;',./]$/;
const notch = 100; // pixels of a browser's wheel

const hasSelection = () => getSelection()?.isCollapsed === false;

/** Reports whether a key is part of copying text that is selected on the page, such as a log's. */
function copies(event: KeyboardEvent): boolean {
  return hasSelection() && (event.ctrlKey || event.metaKey) && /^(Control|Meta|c)$/.test(event.key);
}

/**
 * Listens on the screen for the pointer, and on a hidden text field for keys,
 * since only a text field gets the result of dead keys and input methods. While
 * the field is enabled, it takes the keys wherever the focus has gone.
 */
export function capture(screen: HTMLCanvasElement, field: HTMLTextAreaElement, send: (action: Action) => void, leave: () => void): void {
  const down = new Map<string, Action>(); // how to release each thing that is down
  const press = (id: string, action: Action) => {
    if (down.has(id)) return;
    down.set(id, { ...action, type: action.key ? "key_up" : "button_up" });
    send(action);
  };
  const release = (id: string) => {
    const action = down.get(id);
    if (action) send(action);
    down.delete(id);
  };
  /** Makes the sandbox's modifiers those of an event, or none. */
  const matchModifiers = (event?: KeyboardEvent | MouseEvent) => {
    for (const [key, flag] of Object.entries(modifiers)) {
      if (event?.[flag]) press(key, { type: "key_down", key });
      else release(key);
    }
  };
  const type = (text: string) => (matchModifiers(), send({ type: "type", text }));

  // An input method needs the focus before its first key.
  addEventListener("click", () => hasSelection() || field.focus());
  addEventListener("keydown", (event) => {
    const { key } = event;
    if (field.disabled || document.querySelector("dialog[open]") || copies(event)) return;
    field.focus();
    if (event.isComposing || localKeys.test(key) || key === "F8") return;
    event.preventDefault();
    const isCharacter = [...key].length === 1;
    const isChord = (event.ctrlKey || event.metaKey || (event.altKey && /^\w$/.test(key))) && !event.getModifierState("AltGraph");
    const sameKey = event.shiftKey ? /^[A-Z ]$/.test(key) : plainKeys.test(key);
    // The layouts may differ, so any other character is sent as text and not as keys.
    if (isCharacter && !isChord && !sameKey) return type(key);
    matchModifiers(event);
    if (!/^(Shift|Control|Alt|Meta)$/.test(key)) press(event.code, { type: "key_down", key });
  });
  field.addEventListener("keyup", (event) => {
    // macOS reports no release of a key that comes up while Command is down.
    if (event.key === "Meta") [...down.keys()].reverse().forEach(release);
    release(event.code);
    for (const [key, flag] of Object.entries(modifiers)) if (!event[flag]) release(key);
  });
  const typeComposed = (event: Event) => {
    if ((event as InputEvent).isComposing || !field.value) return;
    type(field.value);
    field.value = "";
  };
  field.addEventListener("input", typeComposed);
  field.addEventListener("compositionend", typeComposed);
  field.addEventListener("blur", () => [...down.keys()].reverse().forEach(release));

  let at: Point | undefined;
  field.addEventListener("focus", () => (at = undefined));
  const follow = (event: MouseEvent) => {
    if (document.pointerLockElement) {
      at = undefined;
      if (event.type === "pointermove" && (event.movementX || event.movementY)) {
        send({ type: "move_by", dx: Math.round(event.movementX), dy: Math.round(event.movementY) });
      }
      return;
    }
    const box = screen.getBoundingClientRect();
    const pixel = (share: number, size: number) => Math.max(0, Math.min(Math.floor(share * size), size - 1));
    const x = pixel((event.clientX - box.left) / box.width, screen.width);
    const y = pixel((event.clientY - box.top) / box.height, screen.height);
    if (x !== at?.x || y !== at.y) send({ type: "move", ...(at = { x, y }) });
  };
  screen.addEventListener("pointermove", follow);
  screen.addEventListener("pointerleave", () => ((at = undefined), leave()));
  // Positions come from pointer events, which have fractions of a pixel. Buttons
  // come from mouse events, which report each one of several.
  screen.addEventListener("pointerdown", (event) => {
    getSelection()?.removeAllRanges();
    field.focus();
    follow(event);
    if (!document.pointerLockElement) screen.setPointerCapture(event.pointerId); // a drag may leave the screen
  });
  screen.addEventListener("contextmenu", (event) => event.preventDefault());
  screen.addEventListener("mousedown", (event) => {
    event.preventDefault(); // the field keeps the focus
    matchModifiers(event);
    press(`button ${event.button}`, { type: "button_down", button: buttons[event.button] ?? "left" });
  });
  screen.addEventListener("mouseup", (event) => (event.preventDefault(), release(`button ${event.button}`)));

  const turned = { x: 0, y: 0 };
  screen.addEventListener("wheel", (event) => {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? notch : 3;
    turned.x += event.deltaX / unit;
    turned.y += event.deltaY / unit;
    const [dx, dy] = [Math.trunc(turned.x), Math.trunc(turned.y)];
    if (!dx && !dy) return;
    turned.x -= dx;
    turned.y -= dy;
    if (!at) follow(event);
    matchModifiers(event);
    send({ type: "scroll", dx, dy, ...at });
  }, { passive: false });
}
