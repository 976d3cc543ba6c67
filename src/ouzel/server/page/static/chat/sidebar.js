// The list of conversations.

import { element, find, iconButton } from "../dom.js";
import { titleOf } from "./conversation.js";

export class Sidebar {
  #actions;
  #shown;

  constructor(actions) {
    this.#actions = actions;
  }

  show(conversations, current) {
    // Drawing it again would take the focus from a row, and answers are saved every second.
    const shown = JSON.stringify(
      conversations.map((one) => [one.id, titleOf(one), one === current]),
    );
    if (shown === this.#shown) return;
    this.#shown = shown;
    find("#chat-list").replaceChildren(
      ...conversations.map((one) => this.#row(one, one === current)),
    );
  }

  #row(conversation, isCurrent) {
    const { open, remove } = this.#actions;
    const title = titleOf(conversation);
    const opener = element("button", { title, onclick: () => open(conversation) });
    opener.append(element("span", { dir: "auto" }, title));
    opener.ariaCurrent = isCurrent ? "page" : null;
    return element(
      "li",
      {},
      opener,
      iconButton("delete", `Delete ${title}`, () => remove(conversation)),
    );
  }
}
