import { button, fill, h } from "../../../web/src/dom";
import { icon } from "../../../web/src/icons";
import { call, Refusal, token } from "./api";
import { tellTimes } from "./parts";
import * as views from "./views";

// Each tab shows the answer of the route that has its name.
const tabs = { leases: "Leases", tasks: "Tasks", deliveries: "Deliveries", denials: "Network denials" };
type Tab = keyof typeof tabs;

const nav = h("nav.tabs", { role: "tablist" });
const trouble = h("p.callout.bad", { role: "alert", hidden: true });
const content = h("div.card");
const signOut = button("button.quiet", {}, () => signIn(), "Sign out");
document.body.append(
  h("header.masthead", {}, h("span.logo", {}, icon("pointer")), h("h1", {}, "agentbox"), h("span.faint.clip.spacer", {}, location.host), signOut),
  nav, h("main", {}, trouble, content));

let round = 0; // only the latest refresh draws
let drawn = ""; // what it drew, so that a selection survives while nothing changes

function complain(message?: string): void {
  fill(trouble, message).hidden = !message;
}

function signIn(why?: string): void {
  token.set(null);
  [round, drawn, nav.hidden, signOut.hidden] = [round + 1, "", true, true];
  const field = h("input.field", { type: "password", id: "token", autocomplete: "off", required: true });
  const form = h("form", {}, h("label", { for: "token" }, h("h2", {}, "API token")),
    h("p.faint", {}, "The server's AGENTBOX_TOKEN, or the one in the file that it names when it starts."), field, h("button.button.primary", {}, "Sign in"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    token.set(field.value.trim());
    void refresh();
  });
  fill(content, form);
  complain(why);
  field.focus();
}

async function refresh(): Promise<void> {
  if (token.get() === null) return;
  const mine = ++round;
  const [, name = "", id] = /^#(\w+)(?:\/([\w-]+))?$/.exec(location.hash) ?? [];
  const tab = (Object.hasOwn(tabs, name) ? name : "leases") as Tab;
  const single = tab === "tasks" && id;
  const answer = await call<never>(single ? `tasks/${id}` : tab).catch((error: Error) => error);
  if (mine !== round) return;
  if (answer instanceof Refusal && answer.status === 401) return signIn("The server does not know that token.");
  const lost = answer instanceof Error && !(answer instanceof Refusal && answer.status < 500);
  complain(lost ? `The server does not answer, so this may be out of date: ${answer.message}` : undefined);
  const now = JSON.stringify([tab, id, answer instanceof Error ? answer.message : answer]);
  if (!lost && now !== drawn) {
    [drawn, nav.hidden, signOut.hidden] = [now, false, false];
    fill(nav, ...Object.entries(tabs).map(([key, label]) => button("", { role: "tab", "aria-selected": key === tab }, () => (location.hash = key), label)));
    fill(content, answer instanceof Error ? h("p.empty", {}, answer.message) : (single ? views.task : views[tab])(answer));
  }
  tellTimes();
}

async function poll(): Promise<void> {
  if (!document.hidden) await refresh();
  setTimeout(poll, 2000);
}

for (const event of ["hashchange", "changed"]) addEventListener(event, refresh);
if (token.get() === null) signIn();
void poll();
