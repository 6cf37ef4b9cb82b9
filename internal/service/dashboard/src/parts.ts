import { button, dialog, h, toast, type Child } from "../../../web/src/dom";
import { call } from "./api";

const tones: Record<string, string> = {
  active: "good", completed: "good", accepted: "good", passed: "good",
  provisioning: "busy", running: "busy", pending: "busy",
  stopping: "warn", "needs-human": "warn", failed: "bad",
};

export function pill(state: string): HTMLElement {
  return h(`span.pill.${Object.hasOwn(tones, state) ? tones[state] : ""}`, {}, state);
}

/** A time, told from now by tellTimes. */
export function time(at: string): HTMLElement {
  return h("time.number", { datetime: at, title: new Date(at).toLocaleString() });
}

export function tellTimes(): void {
  for (const element of document.querySelectorAll("time")) {
    const ahead = (Date.parse(element.dateTime) - Date.now()) / 1000;
    const [unit, name] = ([[86400, "d"], [3600, "h"], [60, "min"]] as const).find(([size]) => Math.abs(ahead) >= 2 * size) ?? [1, "s"];
    const length = `${Math.round(Math.abs(ahead) / unit)} ${name}`;
    element.textContent = ahead > 1 ? `in ${length}` : `${length} ago`;
  }
}

export function size(bytes = 0): string {
  return bytes >= 2 ** 30 ? `${+(bytes / 2 ** 30).toFixed(1)} GiB` : `${Math.round(bytes / 2 ** 20)} MiB`;
}

export function table<T>(items: T[], empty: string, columns: Record<string, (item: T) => Child>): HTMLElement {
  if (!items.length) return h("p.empty", {}, empty);
  return h("table", {},
    h("thead", {}, h("tr", {}, ...Object.keys(columns).map((name) => h("th", {}, name)))),
    h("tbody", {}, ...items.map((item) => h("tr", {}, ...Object.values(columns).map((cell) => h("td", {}, cell(item)))))));
}

export function taskLink(id?: string): Child {
  return id && h("a", { href: `#tasks/${encodeURIComponent(id)}` }, h("code", {}, id));
}

/** A button that makes a request that cannot be undone, after asking. */
export function ending(label: string, question: string, method: string, path: string): HTMLElement {
  return button("button.bad", {}, () => {
    const asking = dialog(question, button("button.primary.bad", {}, () => {
      asking.close();
      call(path, method).catch((error: Error) => toast(error.message)).finally(() => dispatchEvent(new Event("changed")));
    }, label));
  }, label);
}
