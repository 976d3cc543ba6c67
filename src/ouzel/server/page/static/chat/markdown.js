// Text that grows, shown as Markdown. The server renders it and removes all that could run.
//
// Blocks that are complete settle, and are neither sent nor drawn again, so a long answer costs no
// more for each word than a short one. What the server has not rendered is shown as plain text.

import { element, pause, setText } from "../dom.js";
import { postJson } from "../server.js";
import { copyButton } from "./clipboard.js";

const SLICE_CHARACTERS = 4096;
const MAX_CHARACTERS = 32_768; // that the server takes
const RETRY_MILLISECONDS = 2000;
const LATE_MILLISECONDS = 500; // after which new words wait for their render no longer

// Renders take cores from the model, so a pause follows each, and a longer one after a long block.
const PAUSE_MILLISECONDS = 100;
const MILLISECONDS_PER_CHARACTER = 0.05;

const rules = { createHTML: (html) => html };
const policy = window.trustedTypes?.createPolicy("markdown", rules) ?? rules;

const waiting = []; // for their turn to call the server
let isCalling = false;

export class Markdown {
  element = element("div", { className: "markdown", dir: "auto" });

  #text = "";
  #draft = null;
  #isRendering = false;

  show(given) {
    const text = given.replace(/\r\n?/g, "\n"); // so that the server counts the same lines
    if (text === this.#text) return;
    if (!this.#draft || !text.startsWith(this.#text)) this.#draft = new Draft(this.element, text);
    this.#text = text;
    this.#render();
  }

  async #render() {
    if (this.#isRendering) return;
    this.#isRendering = true;
    while (!this.#draft.shows(this.#text) && this.element.isConnected) {
      const late = setInterval(() => this.#draft.showPlain(this.#text), LATE_MILLISECONDS);
      try {
        await this.#draft.extend(this.#text).finally(() => clearInterval(late));
        await pause(PAUSE_MILLISECONDS + MILLISECONDS_PER_CHARACTER * this.#draft.openLength);
      } catch {
        this.#draft.showPlain(this.#text);
        await pause(RETRY_MILLISECONDS);
      }
    }
    this.#isRendering = false;
  }
}

/** The rendering of one text. When another replaces it, it goes on unseen. */
class Draft {
  #settled = element("div");
  #open = element("div");
  #plain = element("p", { className: "plain" });
  #settledLength = 0;
  #renderedLength = 0;
  #shownLength = 0;
  #isRefused = false;

  constructor(parent, text) {
    parent.replaceChildren(this.#settled, this.#open, this.#plain);
    this.showPlain(text);
  }

  get openLength() {
    return this.#renderedLength - this.#settledLength;
  }

  shows(text) {
    return this.#shownLength === text.length;
  }

  async extend(text) {
    while (this.#renderedLength < text.length && !this.#isRefused) {
      let size = SLICE_CHARACTERS;
      while (size <= this.openLength) size *= 2; // one long block
      const slice = text.slice(this.#settledLength, this.#settledLength + size);
      const rendered = size <= MAX_CHARACTERS && (await render(slice));
      if (rendered) this.#draw(slice, rendered);
      else this.#giveUp();
      this.showPlain(text);
    }
    this.showPlain(text);
    this.#shownLength = text.length;
  }

  showPlain(text) {
    setText(this.#plain, text.slice(this.#renderedLength));
  }

  #draw(slice, { settled, lines, open }) {
    const blocks = parse(open);
    const [oldCode, newCode] = [this.#open, blocks].map(loneCode);
    this.#settled.append(parse(settled));
    // A block of code that only grows keeps its frame, which may be being clicked or scrolled.
    if (oldCode && newCode && !settled && oldCode.textContent) oldCode.replaceWith(newCode);
    else this.#open.replaceChildren(blocks);
    this.#renderedLength = this.#settledLength + slice.length;
    for (const line of slice.split("\n", lines)) this.#settledLength += line.length + 1;
  }

  #giveUp() {
    this.#isRefused = true;
    this.#renderedLength = this.#settledLength;
    this.#open.replaceChildren();
  }
}

/** One request at a time, and the latest first, since a conversation opens at its end. */
async function render(text) {
  if (isCalling) await new Promise((resolve) => waiting.push(resolve));
  isCalling = true;
  try {
    return await postJson("markdown", text);
  } finally {
    isCalling = waiting.length > 0;
    waiting.pop()?.();
  }
}

function parse(html) {
  const { content } = element("template", { innerHTML: policy.createHTML(html) });
  for (const block of content.querySelectorAll("pre")) {
    const copy = copyButton("Copy code", () => block.textContent.replace(/\n$/, ""));
    const caption = element("figcaption", {}, block.dataset.language ?? "", copy);
    const figure = element("figure", {}, caption);
    block.replaceWith(figure);
    figure.append(block);
  }
  return content;
}

function loneCode(blocks) {
  const [first, second] = blocks.children;
  return first?.matches("figure") && !second ? first.querySelector("code") : null;
}
