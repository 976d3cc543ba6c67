// Words of the trade, which explain themselves when they are pressed: a touch screen has no hover.

import { element, find } from "./dom.js";

const MEANINGS = {
  speed: "The speed at which answers are written, for all requests together.",
  prefill: "Prefill reads the prompt before the answer starts. Cached tokens are not counted.",
  hit:
    "The hit rate is the share of picked experts that were already in memory. " +
    "The others had to be read from disk, so more memory raises it, and the speed with it.",
  trunk:
    "The trunk is the weights that every token uses: all but the experts. " +
    "What does not fit in memory is read again for each token.",
  state: "The KV cache: what the model keeps of the conversations that it has read.",
};
const GAP_PIXELS = 8;

/** A button that explains `name`, or only the label if there is nothing to say. */
export function term(name, label) {
  const meaning = MEANINGS[name];
  if (!meaning) return label;
  const button = element("button", { type: "button", className: "term", title: meaning }, label);
  button.onclick = () => explain(meaning, button.getBoundingClientRect());
  return button;
}

function explain(meaning, { left, top, bottom }) {
  const note = find("#meaning");
  note.textContent = find("#announcer").textContent = meaning;
  note.togglePopover(true);
  const { offsetWidth: width, offsetHeight: height } = note;
  const fitsBelow = bottom + height + 2 * GAP_PIXELS < innerHeight;
  note.style.left = `${Math.min(left, innerWidth - width - GAP_PIXELS)}px`;
  note.style.top = `${fitsBelow ? bottom + GAP_PIXELS : top - height - GAP_PIXELS}px`;
}
