// A conversation's settings: its model, its system prompt, and fields of a request by their names.

import { element, find } from "../dom.js";

export function startSettings(getSettings, onChange) {
  const form = find("#settings form");
  const fields = [...form.elements].filter((field) => field.name);
  find("#open-settings").onclick = () => {
    for (const field of fields) field.value = getSettings()[field.name] ?? "";
    find("#settings").showModal();
  };
  form.oninput = ({ target: field }) => {
    if (!field.validity.valid) return; // the browser says why when the form is submitted
    const value = field.type === "number" ? field.valueAsNumber : field.value;
    onChange({ ...getSettings(), [field.name]: field.value ? value : undefined });
  };
}

export class ModelPicker {
  #select = find("#model");
  #names = [];
  #wanted;

  constructor(onChange) {
    this.#select.onchange = () => onChange((this.#wanted = this.#select.value));
  }

  /** The first of the served models stands in for one that is no longer among them. */
  get chosen() {
    return this.#names.includes(this.#wanted) ? this.#wanted : (this.#names[0] ?? this.#wanted);
  }

  offer(names) {
    if (names.join("\n") === this.#names.join("\n")) return;
    this.#names = names;
    this.#select.replaceChildren(...names.map((name) => element("option", { value: name }, name)));
  }

  show(wanted) {
    this.#wanted = wanted;
    if (this.#select.value !== this.chosen) this.#select.value = this.chosen;
  }
}
