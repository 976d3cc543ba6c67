// A message of the user's, shown as it was typed, with an editor.

import { element, fitEditor, iconButton, makeEditor, setText } from "../dom.js";
import { Toolbar } from "./toolbar.js";

const UNSENT = "Not sent: the model does not see this message. Edit it, or regenerate.";

export class QuestionView {
  #text = element("p", { className: "bubble", dir: "auto" });
  #unsent = element("p", { className: "problem" });
  #editButton = iconButton("edit", "Edit", () => this.#edit());
  #sendButton = element("button", { className: "filled" }, "Send");
  #toolbar;
  #send;

  constructor(index, { edit, choose }) {
    this.#send = (text) => edit(index, text);
    this.#toolbar = new Toolbar(this.#editButton, (place) => choose(index, place));
    this.element = element("article", { className: "question", ariaLabel: "You" });
    this.#stopEditing();
  }

  show(message, answer, isUnsent) {
    setText(this.#text, message.content);
    setText(this.#unsent, isUnsent ? UNSENT : "");
    this.#toolbar.show(message, Boolean(answer));
    this.#sendButton.disabled = Boolean(answer);
  }

  #edit() {
    const value = this.#text.textContent;
    const area = element("textarea", { value, rows: 1, dir: "auto", ariaLabel: "Edited message" });
    const cancel = () => {
      this.#stopEditing();
      this.#editButton.focus();
    };
    const cancelButton = element("button", { type: "button", onclick: cancel }, "Cancel");
    const form = element("form", {}, area, element("footer", {}, cancelButton, this.#sendButton));
    form.onkeydown = (event) => {
      if (event.key !== "Escape" || event.isComposing) return;
      event.stopPropagation(); // or it would stop the answer too
      cancel();
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      if (this.#sendButton.disabled || !area.value.trim()) return;
      this.#stopEditing();
      this.#send(area.value);
    };
    this.element.replaceChildren(form);
    makeEditor(area);
    fitEditor(area);
    area.focus();
  }

  #stopEditing() {
    this.element.replaceChildren(this.#text, this.#unsent, this.#toolbar.element);
  }
}
