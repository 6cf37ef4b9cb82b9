// The tabs under the screenshot: the step's message, the logs, the replay and the run.

import { button, type Child, fill, h, set, whenChanged } from "../../../web/src/dom";
import { icon } from "../../../web/src/icons";
import { splitter } from "./splitter";
import { failedChecks, fails, frameAt, onChange, shownLogs, showStep, state, stepAt, type Tab, toggleEnlarged, update } from "./state";
import type { Check, Frame, Replay } from "./types";
import { between, clock, count, duration, keycaps, lengthOf, messageOf, percent, statuses, tokens, verdictPill } from "./words";

/** How many rows a table may have. The run's files have the rest. */
const maxRows = 1000;

interface Pane {
  label: string;
  /** What the pane is drawn from. It is hidden while that is null. */
  source: () => unknown;
  badge?: () => Child;
  draw: () => Child[];
}

const panes: Record<Tab, Pane> = {
  step: { label: "Step", source: () => stepAt(state.index) ?? state.run, draw: stepPane },
  stdout: logPane("Output", () => shownLogs().stdout),
  stderr: logPane("Errors", () => shownLogs().stderr),
  network: {
    label: "Network",
    source: () => (state.logs.network.length || state.replay_logs?.network.length ? shownLogs().network.length : null),
    badge: () => h("span.count", {}, String(shownLogs().network.length)),
    draw: networkPane,
  },
  replay: {
    label: "Replay",
    source: () => state.replay,
    badge: () => !state.replay?.passed && h("span.count.bad", {}, "failed"),
    draw: () => (state.replay ? replayPane(state.replay) : []),
  },
  run: { label: "Run", source: () => state.run, badge: () => (state.problems.length > 0 || Boolean(state.run.notices)) && h("span.count.warn", {}, "!"), draw: runPane },
};

export const tabs = (): Tab[] => (Object.keys(panes) as Tab[]).filter((tab) => panes[tab].source() !== null);

const showsLog = (): boolean => ["stdout", "stderr", "network"].includes(state.tab);

/** Says whose logs are shown, and switches between the replay's and the recording's. */
function logSwitch(): HTMLElement {
  const choices = ([["replay", "Of the replay"], ["recording", "Of the recording"]] as const)
    .map(([logsOf, label]) => [logsOf, button("", {}, () => update({ logsOf }), label)] as const);
  const group = h("div.segments", { role: "group", "aria-label": "Whose log" }, ...choices.map(([, element]) => element));
  onChange(() => {
    group.hidden = !state.replay || !showsLog();
    for (const [logsOf, element] of choices) set(element, { "aria-pressed": logsOf === state.logsOf });
  });
  return group;
}

export function panel(): HTMLElement {
  const buttons = (Object.keys(panes) as Tab[]).map((tab) => [tab, button("", { role: "tab" }, () => update({ tab }))] as const);
  const body = h("div.pane", { role: "tabpanel", tabindex: 0 });
  onChange(whenChanged(() => [state.tab, state.run, state.logsOf], () => {
    for (const [tab, element] of buttons) {
      set(fill(element, panes[tab].label, panes[tab].badge?.()), { "aria-selected": tab === state.tab, hidden: !tabs().includes(tab) });
    }
  }));
  let drawn: Tab | undefined;
  onChange(whenChanged(() => [state.tab, panes[state.tab].source(), state.run.status, state.logsOf], () => {
    const atEnd = drawn !== state.tab || body.scrollHeight - body.scrollTop - body.clientHeight < 8;
    set(fill(body, ...panes[state.tab].draw()), { "aria-label": panes[state.tab].label });
    if (!showsLog()) body.scrollTop = 0;
    else if (atEnd) body.scrollTop = body.scrollHeight;
    drawn = state.tab;
  }));
  const enlarge = button("button.square.quiet", { title: "Enlarge (L)", "aria-label": "Enlarge the tabs" }, () => toggleEnlarged("panel"), icon("enlarge"));
  onChange(() => set(enlarge, { "aria-pressed": state.enlarged === "panel", disabled: state.control }));
  return h("section.panel", {}, splitter(),
    h("div.bar", {}, h("div.tabs", { role: "tablist" }, ...buttons.map(([, element]) => element)), logSwitch(), enlarge), body);
}

function facts(...pairs: [string, Child][]): HTMLElement {
  return h("dl.facts", {}, ...pairs.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : [])));
}

function table(heads: string[], rows: Child[][]): HTMLElement {
  const line = (tag: "th" | "td", cells: Child[]) => h("tr", {}, ...cells.map((cell) => h(tag, {}, cell)));
  return h("table", {}, h("thead", {}, line("th", heads)), h("tbody", {}, ...rows.map((row) => line("td", row))));
}

const callout = (tone: string, title: string, text?: string) => h(`p.callout.${tone}`, {}, h("strong", {}, title), text);
const differing = (frame: Frame) => frame.reason ?? (frame.differing_pixels ? `${count(frame.differing_pixels, "pixel")} differ` : "");

/** Says which check failed, and leads to the log if it was about that. */
function failedCheck(check: Check): HTMLElement {
  const element = callout("bad", "Replay fails", `Expected that ${check.name}, but ${check.reason ?? "it did not hold"}. `);
  for (const tab of ["stdout", "stderr"] as const) {
    if (!state.replay_logs?.[tab]) continue;
    element.append(button("link", {}, () => update({ tab, logsOf: "replay" }), `The replay's ${panes[tab].label.toLowerCase()}`), " ");
  }
  return element;
}

function stepPane(): Child[] {
  const { index, run } = state;
  const step = stepAt(index);
  const frame = frameAt(index);
  const seen = step?.after ?? step?.observation ?? stepAt(1)?.observation;
  const message = step ? messageOf(step) : run.task;
  const [tone, status] = statuses[run.status] ?? ["", run.status];
  return [h("div.columns", {},
    h("div.stack", {},
      frame && fails(frame) && callout("bad", `Replay ${frame.verdict}`, `${frame.name ? `${frame.name}: ` : ""}${differing(frame)}`),
      ...(index === state.steps.length ? failedChecks().map(failedCheck) : []),
      step?.error && callout("warn", "Not performed", step.error),
      index === state.steps.length && run.message && run.message !== message && callout(tone, status, run.message),
      message && h("p.message", {}, message),
      step?.action && h("code.faint", {}, JSON.stringify(step.action))),
    facts(
      ["By", step && (step.actor === "person" ? "a person" : run.model ?? run.agent)],
      ["Took", step?.after && duration(lengthOf(step, step.after))],
      ["Tokens", step?.usage && tokens(step.usage)],
      ["Window", seen?.title],
      ["Held", Boolean(seen?.held_keys?.length) && h("span", {}, ...keycaps(seen?.held_keys ?? []))],
      ["Replay's screen", frame && h("span", {}, verdictPill(frame), ` ${percent(frame.masked)} masked`)]))];
}

function logPane(label: string, text: () => string): Pane {
  return {
    label,
    source: text,
    badge: () => text() && h("span.count", {}, text().trimEnd().split("\n").length.toLocaleString("en")),
    draw: () => [text() ? h("pre", {}, text()) : h("p.faint", {}, `The application wrote nothing here${state.replay ? ` in the ${state.logsOf}` : ""}.`)],
  };
}

function networkPane(): Child[] {
  const began = (state.logsOf === "replay" && state.replay?.started_at) || state.run.started_at;
  return [table(["At", "", "Kind", "Target", "Why"], shownLogs().network.slice(-maxRows).filter((c) => c.time).map((c) => [
    clock(between(began, c.time ?? "")),
    h(`span.pill.${c.allowed ? "good" : "bad"}`, {}, c.allowed ? "allowed" : "denied"),
    c.kind,
    h("code", {}, `${c.method ?? ""} ${c.host ?? ""}${c.port ? `:${c.port}` : ""}${c.path ?? ""}`),
    c.reason ?? c.rule,
  ]))];
}

function replayPane(replay: Replay): Child[] {
  const frames = replay.frames ?? [];
  const end = Math.max(maxRows, frames.findIndex(fails) + 1);
  const link = (step: number) => button("link", {}, () => showStep(step), step ? `Step ${step}` : "Start");
  const checks = (replay.checks ?? []).map((check) => ["", verdictPill(check, check.verdict === "same" ? "holds" : undefined), check.name, "", check.reason]);
  const screens = frames.slice(end - maxRows, end).map((frame) => [link(frame.step), verdictPill(frame), frame.name, percent(frame.masked), differing(frame)]);
  return [h("div.stack", {},
    ...failedChecks().map(failedCheck),
    h("p.faint", {}, `Against ${replay.application}, ${new Date(replay.started_at).toLocaleString()}.`),
    ...(replay.drift ?? []).slice(0, maxRows).map((drift) => callout("warn", "Drift", drift)),
    table(["", "Verdict", "Check", "Masked", "Detail"], [...checks, ...screens]))];
}

function runPane(): Child[] {
  const { run } = state;
  const { time, reason, date, seed, release } = run.conditions ?? { time: "real" };
  return [h("div.stack", {},
    ...state.problems.map((problem) => callout("warn", "Unreadable", problem)),
    ...(run.notices ?? []).slice(0, maxRows).map((notice) => callout("warn", "Notice", notice)),
    facts(
      ["Task", run.task],
      ["Result", run.message],
      ["Id", h("code", {}, run.id)],
      ["Application", run.application],
      ["Exit code", run.exit_code?.toString()],
      ["Agent", [run.agent, run.model].filter(Boolean).join(", ")],
      ["Provider", run.provider],
      ["Started", new Date(run.started_at).toLocaleString()],
      ["Time", reason ? `${time}: ${reason}` : time],
      ["Date", date?.replace("T", " ").replace(/Z$/, " UTC")],
      ["Seed", time === "virtual" && (seed ?? "0")],
      ["Debian", release],
      ["Tokens", run.usage && tokens(run.usage)],
      ["Collected", run.files?.join(", ")]))];
}
