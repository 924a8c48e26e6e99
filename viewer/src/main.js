import { fillHeader, showNotice } from "./about.js";
import { inflate } from "./bytes.js";
import { byId, find } from "./dom.js";
import { Filters } from "./filters.js";
import { FlameView } from "./flame_view.js";
import { FunctionTable } from "./function_table.js";
import { listenToKeys } from "./keyboard.js";
import { readProfile } from "./profile.js";
import { PREFERS_DARK, sceneMaker } from "./scene.js";
import { Store } from "./state.js";
import { Timeline } from "./timeline.js";
import { hideTooltip } from "./tooltip.js";
import { ViewBar } from "./view_bar.js";

/** @import { Profile } from "./profile.js" */

function connectDialogs() {
  const policy = document.querySelector("meta[http-equiv]")?.getAttribute("content") ?? "";
  byId("policy").textContent = policy.replaceAll("; ", ";\n");
  for (const name of ["help", "privacy"]) {
    byId(`show-${name}`).addEventListener("click", () => find(name, HTMLDialogElement).showModal());
  }
}

/** @param {Profile} profile */
function show(profile) {
  const sceneOf = sceneMaker(profile);
  const store = new Store(draw);
  const first = sceneOf(store.state);
  fillHeader(profile);
  byId("application").hidden = false;
  byId("timeline").hidden = !profile.recording.end;
  // From the top down, since each may change the room that is left for the next.
  const panels = [
    new Filters(store, first),
    ...(profile.recording.end ? [new Timeline(store, first)] : []),
    new ViewBar(store, first),
    new FunctionTable(store),
    new FlameView(store, first),
  ];

  function draw() {
    const scene = sceneOf(store.state);
    document.documentElement.dataset.theme = scene.palette.name;
    hideTooltip();
    for (const panel of panels) panel.draw(scene);
  }

  byId("switch-theme").addEventListener("click", () => {
    store.commit({ theme: sceneOf(store.state).palette.name === "dark" ? "light" : "dark" });
  });
  PREFERS_DARK.addEventListener("change", draw);
  listenToKeys(store);
  draw();
}

async function start() {
  try {
    connectDialogs();
    show(readProfile(await inflate(byId("data").textContent)));
    byId("data").remove();
  } catch (error) {
    showNotice(`The page is damaged, or this browser is too old for it (${error}).`);
    throw error;
  } finally {
    performance.mark("drawn");
  }
}

start();
