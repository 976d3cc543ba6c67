// Looks at the engine again and again: often while it works, and not while the tab is hidden.

import { find, setText } from "../dom.js";
import { notify } from "../notices.js";
import { getJson } from "../server.js";
import { showBudget } from "./budget.js";
import { Gauges } from "./gauges.js";
import { ExpertMap } from "./map.js";

const BUSY_MILLISECONDS = 250;
const IDLE_MILLISECONDS = 1000;
const CLOSED_MILLISECONDS = 3000; // then only to know the models, and that the server is there

const gauges = new Gauges();
const map = new ExpertMap();
let last = null;

export async function watchEngine(onModels) {
  let wake;
  document.addEventListener("visibilitychange", () => wake?.());
  new MutationObserver(() => wake?.()).observe(find("#live"), { attributeFilter: ["hidden"] });
  while (true) {
    if (!document.hidden) await look(onModels);
    const delay = gauges.isBusy || find("[aria-busy=true]") ? BUSY_MILLISECONDS : IDLE_MILLISECONDS;
    await new Promise((resolve) => {
      setTimeout(resolve, find("#live").hidden ? CLOSED_MILLISECONDS : delay);
      wake = resolve;
    });
  }
}

async function look(onModels) {
  try {
    const { models, engine } = await getJson("activity", showOffline);
    notify("server", "");
    onModels(models, engine);
    show(engine, "No model loaded");
  } catch (error) {
    showOffline(error);
  }
}

function showOffline(error) {
  notify("server", error.message);
  show(null, "Offline");
}

function show(engine, otherwise) {
  if (!continues(last, engine)) {
    gauges.reset();
    map.reset();
  }
  last = engine;
  find("#engine").hidden = !engine;
  find("#no-engine").hidden = Boolean(engine);
  if (engine) {
    setText(find("#engine-model"), engine.model);
    gauges.show(engine);
    find("#experts").hidden = !engine.experts.counts.length;
    map.show(engine);
    showBudget(engine);
    showBackend(engine);
  }
  setText(find("#state"), engine ? (gauges.isBusy ? "Working" : "Idle") : otherwise);
  find("#state").classList.toggle("busy", gauges.isBusy);
}

function showBackend({ backend, helper }) {
  setText(find("#backend"), backend);
  find("#helper").hidden = !helper;
  if (!helper) return;
  const role = helper.is_left_out ? "has failed, and is left out" : "helps with prompts and batches";
  setText(find("#helper"), `The ${helper.name} ${role}.`);
}

/** Totals start again with each load. */
function continues(before, now) {
  if (!before || before.model !== now?.model) return false;
  return Object.entries(now.totals).every(([name, total]) => total >= before.totals[name]);
}
