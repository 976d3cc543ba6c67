// The box for the next message. Each conversation keeps its draft, through a reload too.

import { find, fitEditor, makeEditor } from "../dom.js";
import { forTab } from "../preferences.js";
import { Attachments } from "./attachments.js";

// Send and Stop take each other's place. A click that comes this soon was aimed at the other one.
const SWAP_MILLISECONDS = 500;

export class Composer {
  #area = find("#draft");
  #attachments = new Attachments();
  #draftName;
  #isAnswering = false;
  #swappedAt = -Infinity;

  constructor({ send, stop }) {
    makeEditor(this.#area);
    this.#area.oninput = () => {
      forTab.set(this.#draftName, this.#area.value);
      this.#swappedAt = -Infinity;
    };
    find("#composer").onsubmit = async (event) => {
      event.preventDefault();
      await this.#attachments.ready; // Enter may come right after a paste
      const text = this.#area.value;
      if (this.#isAnswering || !(text.trim() || this.#attachments.images.length)) return;
      forTab.remove(this.#draftName);
      send(text, this.#attachments.take());
    };
    const submit = () => this.#area.form.requestSubmit();
    for (const [id, action] of Object.entries({ send: submit, stop })) {
      find(`#${id}`).onclick = ({ timeStamp }) => {
        if (timeStamp - this.#swappedAt >= SWAP_MILLISECONDS) action();
        this.focus();
      };
    }
  }

  /** Shows a conversation's draft. With `keepsText`, what is typed now is added to it. */
  open(id, keepsText = false) {
    this.#draftName = `draft.${id}`;
    const texts = [forTab.get(this.#draftName), keepsText && this.#area.value];
    this.#area.value = texts.filter(Boolean).join("\n\n");
    if (keepsText) forTab.set(this.#draftName, this.#area.value);
    this.#attachments.open(this.#draftName, keepsText);
    fitEditor(this.#area);
    this.focus();
  }

  show(isAnswering) {
    if (isAnswering !== this.#isAnswering) this.#swappedAt = performance.now();
    this.#isAnswering = isAnswering;
    find("#send").hidden = isAnswering;
    find("#stop").hidden = !isAnswering;
  }

  /** Not on a touch screen, whose keyboard would cover the answer. */
  focus() {
    if (!matchMedia("(pointer: coarse)").matches) this.#area.focus();
  }
}
