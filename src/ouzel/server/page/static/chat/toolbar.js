// The buttons under a message: its versions, copying, and one action of its own.

import { element, iconButton, setText } from "../dom.js";
import { copyButton } from "./clipboard.js";

export class Toolbar {
  #message;
  #action;
  #previous;
  #next;
  #place = element("span");
  #versions = element("span", { className: "versions" });
  #copy = copyButton("Copy message", () => this.#message.content);

  constructor(action, choose) {
    this.#action = action;
    const step = (by) => () => choose(this.#message.place + by);
    this.#previous = iconButton("previous", "Previous version", step(-1));
    this.#next = iconButton("next", "Next version", step(1));
    this.#versions.append(this.#previous, this.#place, this.#next);
    this.element = element("footer", {}, this.#versions, this.#copy, action);
  }

  show(message, isBusy) {
    const { versions = [], place = 0 } = (this.#message = message);
    this.#versions.hidden = !versions.length;
    setText(this.#place, `${place + 1} / ${versions.length + 1}`);
    this.#previous.disabled = isBusy || place === 0;
    this.#next.disabled = isBusy || place === versions.length;
    this.#copy.hidden = !message.content;
    this.#action.disabled = isBusy;
  }
}
