// A memory budget as a bar, by what it is spent on.

import { element, find, setText } from "../dom.js";
import { size } from "../format.js";
import { term } from "../terms.js";

const NAMES = {
  process: "Process",
  trunk: "Trunk",
  experts: "Experts",
  state: "Context",
  activations: "Activations",
  unused: "Unused",
};

const [showRam, showGpu] = ["#budget", "#gpu-budget"].map(makeBar);

export function showBudget({ spending, budget_bytes, gpu }) {
  showRam({ spending, budget_bytes });
  find("#gpu-budget").hidden = !gpu;
  if (gpu) showGpu(gpu);
}

function makeBar(id) {
  const parts = Object.entries(NAMES).map(([className, name]) => {
    const [segment, figure] = [element("i", { className }), element("b")];
    find(`${id}-bar`).append(segment);
    const entry = [element("i", { className }), term(className, name), figure];
    find(`${id}-legend`).append(element("li", {}, ...entry));
    return { key: className, segment, figure };
  });

  return ({ spending, budget_bytes }) => {
    const spent = Object.values(spending).reduce((sum, bytes) => sum + bytes);
    const shares = { ...spending, unused: Math.max(0, budget_bytes - spent) };
    setText(find(`${id}-caption`), `a budget of ${size(budget_bytes)}`);
    for (const { key, segment, figure } of parts) {
      segment.style.width = `${(100 * shares[key]) / budget_bytes}%`;
      setText(figure, size(shares[key]));
    }
  };
}
