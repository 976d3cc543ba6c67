// The buttons under a message: its versions, copying, and one action of its own.

import { element, iconButton, setText } from "../dom.js";
import { copyButton } from "./clipboard.js";

export class Toolbar {
  #message;
  #action;
  #previous;
  #next;
  #place = element("span");
  #versions;

  constructor(action, choose) {
    this.#action = action;
    this.#previous = iconButton("previous", "Previous version", () =>
      choose(this.#message.place - 1),
    );
    this.#next = iconButton("next", "Next version", () => choose(this.#message.place + 1));
    this.#versions = element(
      "span",
      { className: "versions" },
      this.#previous,
      this.#place,
      this.#next,
    );
    const copy = copyButton("Copy message", () => this.#message.content);
    this.element = element("footer", {}, this.#versions, copy, action);
  }

  show(message, isBusy) {
    const { versions = [], place = 0 } = (this.#message = message);
    this.#versions.hidden = !versions.length;
    setText(this.#place, `${place + 1} / ${versions.length + 1}`);
    this.#previous.disabled = isBusy || place === 0;
    this.#next.disabled = isBusy || place === versions.length;
    this.#action.disabled = isBusy;
  }
}
