// The box for the next message. Each conversation keeps its draft, through a reload too.

import { find, fitEditor, makeEditor } from "../dom.js";
import { forTab } from "../preferences.js";

export class Composer {
  #area = find("#draft");
  #draftName;
  #isAnswering = false;

  constructor({ send, stop }) {
    makeEditor(this.#area);
    this.#area.oninput = () => forTab.set(this.#draftName, this.#area.value);
    find("#composer").onsubmit = (event) => {
      event.preventDefault();
      const text = this.#area.value;
      if (this.#isAnswering || !text.trim()) return;
      forTab.set(this.#draftName, "");
      send(text);
    };
    find("#stop").onclick = () => {
      stop();
      this.focus();
    };
    find("main").addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !event.isComposing) stop();
    });
  }

  open(id) {
    this.#draftName = `draft.${id}`;
    this.#area.value = forTab.get(this.#draftName, "");
    fitEditor(this.#area);
    this.focus();
  }

  show(isAnswering) {
    this.#isAnswering = isAnswering;
    find("#send").hidden = isAnswering;
    find("#stop").hidden = !isAnswering;
  }

  /** Not on a touch screen, whose keyboard would cover the answer. */
  focus() {
    if (!matchMedia("(pointer: coarse)").matches) this.#area.focus();
  }
}
