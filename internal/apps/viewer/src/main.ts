import { h, set, whenChanged } from "../../../web/src/dom";
import { connect, desktop } from "./desktop";
import { header } from "./header";
import { list } from "./list";
import { panel } from "./panel";
import { listenForShortcuts } from "./shortcuts";
import { stage } from "./stage";
import { imageURL, onChange, picturesAt, showFailure, showStep, sideAt, state, update } from "./state";
import { timeline } from "./timeline";
import type { Snapshot } from "./types";

document.body.append(header(), list(), h("main", {}, stage(state.live ? desktop() : undefined), timeline(), panel()));
listenForShortcuts();
onChange(() => set(document.body, { "data-enlarged": state.enlarged ?? undefined }));

// The page opens at the step in its address, at the newest step, or at what went wrong.
const goesOn = state.run.status === "running" && !state.images;
const linked = () => /^#\d+$/.test(location.hash) && (showStep(Number(location.hash.slice(1))), true);
if (!linked()) {
  if (goesOn) update({ following: true });
  else if (state.replay?.passed === false) showFailure();
  else showStep(state.run.status === "succeeded" ? 1 : state.steps.length);
}
addEventListener("hashchange", linked);

// Browsers limit how often the address may change, so it waits for a pause.
let pause = 0;
onChange(whenChanged(() => [state.index, state.following], () => {
  clearTimeout(pause);
  pause = setTimeout(() => history.replaceState(null, "", state.following ? "#" : `#${state.index}`), 250);
}));

if (goesOn) {
  const socket = connect(`updates?known=${state.steps.length}`);
  socket.addEventListener("close", () => update({ disconnected: state.run.status === "running" }));
  socket.addEventListener("message", ({ data }: MessageEvent<string>) => {
    const news: Snapshot = JSON.parse(data);
    const steps = news.steps.length > 0 ? state.steps.slice(0, news.known).concat(news.steps) : state.steps;
    update({ ...news, steps, live: state.live });
    if (news.run.status === "running") return;
    if (state.following) update({ following: false, side: "after" });
    // The server may stop once the page hangs up.
    const last = h("img", { src: imageURL(picturesAt(steps.length).get(sideAt(steps.length) ?? "after")) });
    last.onload = last.onerror = () => socket.close();
  });
}
update();
