// The choice of a model. Its menu is transparent, over a name that can wrap and so is never cut.

import { element, find, setText } from "../dom.js";
import { notify } from "../notices.js";

export class ModelPicker {
  #select = find("#model");
  #names = [];
  #standIn;
  #wanted;

  constructor(onChange) {
    this.#select.onchange = () => onChange(this.#select.value);
  }

  get chosen() {
    return this.#names.includes(this.#wanted) ? this.#wanted : (this.#standIn ?? this.#wanted);
  }

  /** The model in memory, or else the first, stands in where no served one is wanted. */
  offer(names, loaded) {
    if (names.join("\n") === this.#names.join("\n")) return;
    this.#names = names;
    this.#standIn = loaded ?? names[0];
    this.#select.replaceChildren(...names.map((name) => element("option", { value: name }, name)));
  }

  show(wanted) {
    this.#wanted = wanted;
    const { chosen } = this;
    if (this.#select.value !== chosen) this.#select.value = chosen;
    setText(find("#model-name"), chosen ?? "");
    const isReplaced = wanted && wanted !== chosen;
    notify("model", isReplaced ? `${wanted} is no longer served, so ${chosen} will answer.` : "");
  }
}
