import { h, type Child } from "../../../web/src/dom";
import type { Delivery, Denial, Lease, Task } from "./api";
import { ending, pill, size, table, taskLink, time } from "./parts";

export function leases(all: Lease[]): HTMLElement {
  return table(all, "No sandbox is leased.", {
    Lease: (l) => h("code", {}, l.id),
    State: (l) => pill(l.state),
    For: (l) => h("div.brief", {}, [l.task, l.repository, ...Object.entries(l.metadata ?? {}).map((pair) => pair.join("="))].filter(Boolean).join(" · ").slice(0, 400)),
    Token: (l) => l.token,
    Provider: (l) => l.provider,
    Memory: (l) => size(l.reserved_memory),
    Started: (l) => time(l.created),
    Ends: (l) => time(l.deadline),
    "": (l) => l.state === "active" && ending("Release", `Release ${l.id}? Its files go with it.`, "DELETE", `leases/${l.id}`),
  });
}

const subject = (t: Task) => t.repository + (t.pull_request?.number ? ` #${t.pull_request.number}` : "");

export function tasks(all: Task[]): HTMLElement {
  return table(all, "No task has run. A pull request on a configured repository starts one.", {
    Task: (t) => taskLink(t.id),
    State: (t) => pill(t.state),
    Repository: subject,
    Summary: (t) => h("div.brief", {}, t.summary),
    "Started by": (t) => t.author,
    Created: (t) => time(t.created),
  });
}

export function deliveries(all: Delivery[]): HTMLElement {
  return table(all, "No webhook has arrived.", {
    Received: (d) => time(d.received),
    Forge: (d) => d.forge,
    About: (d) => d.subject,
    Outcome: (d) => pill(d.state),
    Why: (d) => h("div.brief", {}, d.detail),
    Task: (d) => taskLink(d.task),
  });
}

export function denials(all: Denial[]): HTMLElement {
  return table(all, "No gateway has refused anything.", {
    When: (d) => time(d.time),
    Refused: (d) => h("code.brief", {}, [d.method, d.port ? `${d.host}:${d.port}` : d.host, d.path].filter(Boolean).join(" ")),
    Why: (d) => h("div.brief", {}, d.reason),
    Lease: (d) => h("code", {}, d.sandbox),
    Token: (d) => d.token,
  });
}

/** A task with its evidence. */
export function task(t: Task): HTMLElement {
  const r = t.result;
  const facts: Record<string, Child> = {
    Task: h("code", {}, t.id), Trigger: [t.trigger, t.author].filter(Boolean).join(" by "), Mode: r?.mode,
    Head: t.pull_request?.head_sha && h("code", {}, t.pull_request.head_sha), Pushed: r?.pushed && h("code", {}, r.commit),
    Attempts: String(t.attempts), Created: time(t.created),
  };
  const section = (title: string, ...children: Child[]) => children.some(Boolean) && h("section", {}, h("h2", {}, title), ...children);
  const proof = (passed: boolean, name: string, note: string, text?: string) =>
    h("details", { open: !passed }, h("summary", {}, pill(passed ? "passed" : "failed"), h("code.clip.spacer", {}, name), h("span.faint", {}, note)), h("pre", {}, text || "No output."));
  const tone = (line: string) => (/^(\+\+\+|---|@@|diff |index )/.test(line) ? "faint" : line[0] === "+" ? "good" : line[0] === "-" ? "bad" : "");
  const lines = r?.patch?.trimEnd().split("\n") ?? [];
  return h("article", {},
    h("header", {}, h("h1", {}, subject(t)), pill(t.state), h("span.spacer"),
      ["queued", "running"].includes(t.state) && ending("Cancel task", "Cancel this task?", "POST", `tasks/${encodeURIComponent(t.id)}/cancel`)),
    t.summary && h("p", {}, t.summary),
    r?.error && h("p.callout.bad", {}, r.error),
    r?.protected?.length ? h("p.callout.warn", {}, h("strong", {}, "For a person to review"), r.protected.join(", ")) : null,
    h("dl.facts", {}, ...Object.entries(facts).flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []))),
    section("Report", r?.report && h("pre", {}, r.report)),
    section("Checks", ...(r?.checks ?? []).map((c) => proof(c.passed, c.command, `${c.kind} · exit ${c.exit_code} · ${((c.duration ?? 0) / 1e9).toFixed(1)} s`, c.output))),
    section("Replays", ...(r?.replays ?? []).map((p) => proof(p.passed, p.run, "", p.differences?.join("\n") || "No difference."))),
    section("Changed files", r?.changed_files?.length ? h("pre", {}, r.changed_files.join("\n")) : null),
    section("Patch", r?.patch && h("pre.patch", {}, ...lines.slice(0, 5000).map((line) => h(`span.${tone(line)}`, {}, `${line}\n`)),
      lines.length > 5000 && h("span.faint", {}, `${lines.length - 5000} more lines: see agentbox task show ${t.id}`))));
}
