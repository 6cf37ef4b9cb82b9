// The wording of actions, times and outcomes.

import { type Child, h } from "../../../web/src/dom";
import type { Icon } from "../../../web/src/icons";
import { fails, frameAt, state, stepAt } from "./state";
import type { Action, Check, Observation, Run, Step, Usage } from "./types";

const keyLabels: Record<string, string> = {
  left: "←", right: "→", up: "↑", down: "↓", return: "Enter", escape: "Esc", backspace: "Backspace",
};

export function keycaps(keys: string[]): HTMLElement[] {
  return keys.map((key) => {
    const plain = key.toLowerCase().replace(/^arrow/, "");
    const label = Object.hasOwn(keyLabels, plain) ? keyLabels[plain] : key.charAt(0).toUpperCase() + key.slice(1);
    return h("kbd", { title: key }, key === " " ? "Space" : label?.replaceAll("_", " "));
  });
}

export const keysOf = (action: Action): string[] => action.keys ?? (action.key ? [action.key] : []);
export const count = (n: number, noun: string): string => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const between = (from: string, to: string): number => Math.max(0, Date.parse(to) - Date.parse(from));
export const percent = (share: number): string => `${(share * 100).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${Number((ms / 1000).toFixed(1))} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor((ms % 60_000) / 1000)} s`;
}

export function clock(ms: number): string {
  return `${Math.floor(ms / 60_000)}:${(Math.floor((ms % 60_000) / 100) / 10).toFixed(1).padStart(4, "0")}`;
}

const isVirtual = (): boolean => state.run.conditions?.time === "virtual";

/** Returns when in the run a step began, on the application's clock. */
export function startOf(step: Step): number {
  if (!isVirtual()) return between(state.run.started_at, step.started_at);
  return Math.max(0, (step.instant_ms ?? step.observation.instant_ms ?? 0) - (state.run.conditions?.window_ms ?? 0));
}

/** Returns how long a step took until its screenshot, on the application's clock. */
export function lengthOf(step: Step, after: Observation): number {
  return isVirtual() ? Math.max(0, (after.instant_ms ?? 0) - (step.instant_ms ?? 0)) : between(step.started_at, after.at);
}

export function tokens(usage: Usage): string {
  const cached = usage.cached_tokens ? ` (${usage.cached_tokens.toLocaleString("en")} cached)` : "";
  return `${usage.input_tokens.toLocaleString("en")} in${cached}, ${usage.output_tokens.toLocaleString("en")} out`;
}

const verbs: Record<Action["type"], [Icon, string]> = {
  key_down: ["keyboard", "Key down"],
  key_up: ["keyboard", "Key up"],
  button_down: ["pointer", "Button down"],
  button_up: ["pointer", "Button up"],
  move: ["move", "Move"],
  move_by: ["move", "Move by"],
  scroll: ["scroll", "Scroll"],
  type: ["text", "Type"],
  wait: ["clock", "Wait"],
  press: ["keyboard", "Press"],
  hold: ["keyboard", "Hold"],
  click: ["pointer", "Click"],
  drag: ["move", "Drag"],
  done: ["flag", "Done"],
};

export function verbOf(action: Action): string {
  if (action.type === "wait" && !action.ms) return "Look";
  if (action.type === "done" && !action.success) return "Gave up";
  if (action.type !== "click") return verbs[action.type][1];
  const kind = ["", "", "double", "triple"][action.count ?? 1] ?? `${action.count}×`;
  const words = [kind, action.button === "left" ? "" : action.button, "click"].filter(Boolean).join("-");
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/** Says the rest of an action, after its verb and keys. */
export function detailOf(action: Action): string {
  const { dx = 0, dy = 0, path } = action;
  const end = path?.at(-1);
  return [
    action.type !== "click" && (action.buttons?.join(" + ") ?? action.button),
    action.secret ? `secret ${action.secret}` : action.text && `“${action.text.slice(0, 200).replaceAll("\n", "⏎")}”`,
    action.type === "scroll" && [dy && `${dy > 0 ? "↓" : "↑"} ${Math.abs(dy)}`, dx && `${dx > 0 ? "→" : "←"} ${Math.abs(dx)}`].filter(Boolean).join(" "),
    action.type !== "scroll" && (dx || dy) && `${dx}, ${dy}`,
    action.type !== "scroll" && action.x !== undefined && `${action.x}, ${action.y}`,
    end && `to ${end.x}, ${end.y}`,
    (action.repeat ?? 1) > 1 && `× ${action.repeat}`,
    action.ms && !path && duration(action.ms),
  ].filter(Boolean).join(" · ");
}

/** Names the step at an index in one line. */
export function headline(index: number): { icon: Icon; tone: string; words: Child[] } {
  const step = stepAt(index);
  const action = step?.action;
  let tone = step?.actor === "person" ? "person" : "";
  if (action?.type === "done") tone = action.success ? "good" : "bad";
  if (step?.error) tone = "warn";
  if (fails(frameAt(index))) tone = "bad";
  if (!step) return { icon: "window", tone, words: [h("b", {}, "Start")] };
  if (!action) return { icon: step.error ? "cross" : "note", tone, words: [h("b", {}, step.error ? "Refused" : "Note")] };
  const keys = keycaps(keysOf(action));
  const words = [h("b", {}, verbOf(action)), keys.length > 0 && " ", ...keys, " ", h("span.faint", {}, detailOf(action))];
  return { icon: verbs[action.type][0], tone, words };
}

export const messageOf = (step?: Step): string => step?.message || step?.action?.message || "";

export const statuses: Record<Run["status"], [tone: string, label: string]> = {
  running: ["busy", "Running"],
  succeeded: ["good", "Succeeded"],
  failed: ["bad", "Failed"],
  timed_out: ["warn", "Timed out"],
  interrupted: ["warn", "Interrupted"],
};

export function verdictPill(check: Check, label: string = check.verdict): HTMLElement {
  const tone = fails(check) ? "bad" : check.verdict === "same" ? "good" : check.verdict === "updated" ? "warn" : "";
  return h(`span.pill.${tone}`, {}, label);
}
