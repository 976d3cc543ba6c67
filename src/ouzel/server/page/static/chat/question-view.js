// A message of the user's, shown as it was typed, with an editor.

import { element, fitEditor, iconButton, makeEditor, setText } from "../dom.js";
import { forTab } from "../preferences.js";
import { Thumbnails } from "./thumbnails.js";
import { Toolbar } from "./toolbar.js";

const UNSENT = "Not sent: the model does not see this message. Edit it, or regenerate.";

export class QuestionView {
  #text = element("p", { className: "bubble", dir: "auto" });
  #unsent = element("p", { className: "problem" });
  #editButton = iconButton("edit", "Edit", () => this.#edit(this.#text.textContent).focus());
  #sendButton = element("button", { className: "filled" }, "Send");
  #thumbnails = new Thumbnails();
  #images = [];
  #toolbar;
  #send;
  #editName; // under which an unfinished edit is kept

  constructor(index, { edit, choose }) {
    this.#send = (text, images) => edit(index, text, images);
    this.#editButton.className = "edit";
    this.#toolbar = new Toolbar(this.#editButton, (place) => choose(index, place));
    this.element = element("article", { className: "question", ariaLabel: "You" });
  }

  /** `key` tells the message from every other, in any conversation and version. */
  show(message, { answer, isUnsent, key }) {
    setText(this.#text, message.content);
    this.#thumbnails.show((this.#images = message.images ?? []));
    setText(this.#unsent, isUnsent ? UNSENT : "");
    this.#toolbar.show(message, Boolean(answer));
    this.#sendButton.disabled = Boolean(answer);
    if (this.#editName === `edit.${key}`) return;
    this.#editName = `edit.${key}`;
    const unfinished = forTab.get(this.#editName);
    if (unfinished === undefined) this.#showText();
    else this.#edit(unfinished);
  }

  /** Opens the editor, and gives its text area. */
  #edit(value) {
    const area = element("textarea", { value, rows: 1, dir: "auto", ariaLabel: "Edited message" });
    const close = () => {
      forTab.remove(this.#editName);
      this.#showText();
    };
    const cancel = () => {
      close();
      this.#editButton.focus();
    };
    const cancelButton = element("button", { type: "button", onclick: cancel }, "Cancel");
    const footer = element("footer", {}, cancelButton, this.#sendButton);
    let images = this.#images;
    const kept = new Thumbnails((image) => kept.show((images = images.filter((i) => i !== image))));
    kept.show(images);
    const form = element("form", {}, kept.element, area, footer);
    form.oninput = () => forTab.set(this.#editName, area.value);
    form.onkeydown = (event) => {
      if (event.key !== "Escape" || event.isComposing) return;
      event.stopPropagation(); // or it would stop the answer too
      cancel();
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      if (this.#sendButton.disabled || !(area.value.trim() || images.length)) return;
      close();
      this.#send(area.value, images);
    };
    this.element.replaceChildren(form);
    makeEditor(area);
    fitEditor(area);
    return area;
  }

  #showText() {
    if (this.#text.isConnected) return; // or its buttons would lose the focus
    const parts = [this.#thumbnails.element, this.#text, this.#unsent, this.#toolbar.element];
    this.element.replaceChildren(...parts);
  }
}
