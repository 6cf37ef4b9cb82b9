// All that the page knows and has chosen. Each part draws itself from here.

import type { Check, Frame, Logs, Snapshot, Step } from "./types";

export type Side = "before" | "after" | "final" | "both" | "expected" | "actual" | "diff";
export type Tab = "step" | "stdout" | "stderr" | "network" | "replay" | "run";

const snapshot: Snapshot = JSON.parse(document.getElementById("data")!.textContent!);

export const state = {
  ...snapshot,
  /** The step that is shown. 0 is the application's start. */
  index: 0,
  /** The picture that is wanted, of the steps that have it. */
  side: "before" as Side,
  tab: "step" as Tab,
  /** Whose logs the tabs show, once there is a replay. */
  logsOf: (snapshot.replay?.passed === false ? "replay" : "recording") as "replay" | "recording",
  marks: true,
  /** Whether the pictures that are side by side show only what is around the change. */
  zoomed: false,
  playing: false,
  /** The part of the page that is enlarged. */
  enlarged: null as "screen" | "panel" | null,
  /** Whether the page keeps to the newest step, and shows the live desktop if there is one. */
  following: false,
  /** Whether this page has taken the desktop over. */
  control: false,
  /** Whether it has asked for the desktop, and has no answer yet. */
  asking: false,
  /** Whether the live desktop has said that the application quit. */
  exited: false,
  /** Whether agentbox went away before the run had ended. */
  disconnected: false,
};

const drawers: (() => void)[] = [];
let scheduled = false;

/** Calls draw after every change, at most once a frame. */
export function onChange(draw: () => void): void {
  drawers.push(draw);
}

export function update(changes: Partial<typeof state> = {}): void {
  Object.assign(state, changes);
  if (state.following) state.index = state.steps.length;
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    drawers.forEach((draw) => draw());
  });
}

export function select(index: number): void {
  if (state.control) return;
  update({ index: Math.max(0, Math.min(index, state.steps.length)), following: false, playing: false });
}

export function toggleEnlarged(part: "screen" | "panel"): void {
  update({ enlarged: state.enlarged === part ? null : part });
}

export const stepAt = (index: number): Step | undefined => state.steps[index - 1];
export const showsDesktop = (): boolean => state.live && state.following;
export const fails = (check?: Check): boolean => ["differs", "crashed", "blind"].includes(check?.verdict ?? "");

export const shownLogs = (): Logs => (state.logsOf === "replay" && state.replay_logs) || state.logs;
export const failedChecks = (): Check[] => state.replay?.checks?.filter(fails) ?? [];

/** Reports whether the application has quit in a run that goes on. A launcher that exits leaves a window. */
export function hasQuit(): boolean {
  const seen = state.steps.at(-1)?.after;
  return state.run.status === "running" && (state.exited || Boolean(seen?.exited && !seen.title));
}

/** Returns the frame that failed the replay. One that is only blind comes last. */
export function firstFailure(): Frame | undefined {
  const failed = state.replay?.frames?.filter(fails) ?? [];
  return failed.find((frame) => frame.verdict !== "blind") ?? failed[0];
}

let frames = { of: null as Snapshot["replay"], byStep: new Map<number, Frame>() };

/** Returns what the last replay made of a step's result. */
export function frameAt(index: number): Frame | undefined {
  if (frames.of !== state.replay) {
    frames = { of: state.replay, byStep: new Map() };
    for (const frame of state.replay?.frames ?? []) {
      if (!fails(frames.byStep.get(frame.step))) frames.byStep.set(frame.step, frame);
    }
    const failure = firstFailure();
    if (failure) frames.byStep.set(failure.step, failure);
  }
  return frames.byStep.get(index);
}

/** Returns the files of a step's pictures, in the order they are offered. */
export function picturesAt(index: number): Map<Side, string> {
  const step = stepAt(index);
  const frame = frameAt(index);
  const pictures = new Map<Side, string>();
  const after = index === 0 ? stepAt(1)?.observation : step?.after;
  if (step) pictures.set("before", step.observation.screenshot);
  if (after) pictures.set("after", after.screenshot);
  if (state.run.final && index === state.steps.length) pictures.set("final", state.run.final.screenshot);
  if (frame?.expected && frame.actual) pictures.set("both", `${state.replay?.dir}/${frame.actual}`);
  for (const side of ["expected", "actual", "diff"] as const) {
    if (frame?.[side]) pictures.set(side, `${state.replay?.dir}/${frame[side]}`);
  }
  return pictures;
}

/** Returns the wanted side if the step has it, and otherwise its first. */
export function sideAt(index: number): Side | undefined {
  const pictures = picturesAt(index);
  return pictures.has(state.side) ? state.side : [...pictures.keys()][0];
}

export function imageURL(name = ""): string {
  if (!state.images) return `image/${encodeURIComponent(name)}`;
  return `data:image/png;base64,${document.getElementById(state.images[name] ?? "")?.textContent ?? ""}`;
}

export const hasProblem = (index: number): boolean => Boolean(stepAt(index)?.error) || fails(frameAt(index));

/** Goes to the next step, in a direction, that was refused or that a replay failed at. */
export function seekProblem(direction: 1 | -1): void {
  const count = state.steps.length + 1;
  for (let distance = 1; distance <= count; distance++) {
    const index = (state.index + direction * distance + count) % count;
    if (hasProblem(index)) return showStep(index);
  }
}

/** Selects a step, with the replay's difference if it has one. */
export function showStep(index: number): void {
  select(index);
  const side = (["both", "diff"] as const).find((each) => picturesAt(index).has(each));
  if (side) update({ side });
}

/** Shows why the replay failed: the step, or else the checks that follow the last one. */
export function showFailure(): void {
  const failure = firstFailure();
  if (failure) return showStep(failure.step), update({ tab: "step" });
  select(state.steps.length);
  update({ tab: "replay", side: state.run.final ? "final" : "after" });
}
