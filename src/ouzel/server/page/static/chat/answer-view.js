// A message of the model's: the wait for it, its folded reasoning, its text, and how it ended.

import { element, icon, iconButton, setText } from "../dom.js";
import { count, duration, percent, rate } from "../format.js";
import { term } from "../terms.js";
import { cutOf } from "./conversation.js";
import { Markdown } from "./markdown.js";
import { Toolbar } from "./toolbar.js";

export class AnswerView {
  #bar = element("progress", { ariaLabel: "Reading the prompt" });
  #waitText = element("span");
  #wait = element("div", { className: "wait" }, this.#bar, this.#waitText);
  #summary = element("span");
  #reasoning = new Markdown();
  #fold = element("details", {}, element("summary", {}, icon("next"), this.#summary));
  #content = new Markdown();
  #error = element("p", { className: "problem" });
  #model = element("bdi", { className: "model" });
  #ending = element("span");
  #hits = term("hit", "");
  #toolbar;
  #message;

  constructor(index, { regenerate, choose }) {
    const again = iconButton("again", "Regenerate", () => regenerate(index));
    this.#toolbar = new Toolbar(again, (place) => choose(index, place));
    const notes = [this.#model, " ", this.#ending, " ", this.#hits];
    const note = element("span", { className: "note" }, ...notes);
    this.#toolbar.element.append(note);
    this.#fold.append(this.#reasoning.element);
    this.#fold.ontoggle = () => this.#showReasoning();
    const parts = [
      this.#wait,
      this.#fold,
      this.#content.element,
      this.#error,
      this.#toolbar.element,
    ];
    this.element = element("article", { className: "answer", ariaLabel: "The model" }, ...parts);
  }

  /** `answer` is the one that the conversation is getting now, if any. */
  show(message, { answer }) {
    const isLive = answer?.message === message;
    this.#message = message;
    this.element.ariaBusy = isLive;

    this.#wait.hidden = !isLive || Boolean(message.content || message.reasoning_content);
    if (!this.#wait.hidden) this.#showWait(answer.progress);
    this.#fold.hidden = !message.reasoning_content;
    setText(this.#summary, isLive && !message.content ? "Reasoning…" : "Reasoning");
    this.#showReasoning();
    this.#content.show(message.content);

    setText(this.#error, message.error ?? (message.notice ? `Note: ${message.notice}.` : ""));
    setText(this.#model, message.model ?? "");
    setText(this.#ending, isLive ? "" : describeEnd(message));
    this.#hits.hidden = !message.stats?.decode_tokens || message.stats.has_experts === false;
    if (!this.#hits.hidden) setText(this.#hits, `${percent(message.stats.hit_rate)} hit rate`);
    this.#toolbar.show(message, Boolean(answer));
  }

  #showReasoning() {
    if (this.#fold.open) this.#reasoning.show(this.#message.reasoning_content ?? "");
  }

  #showWait(progress) {
    if (!progress) {
      this.#bar.removeAttribute("value");
      return setText(this.#waitText, "Waiting for the model");
    }
    const { done, total, secondsLeft } = progress;
    const left = secondsLeft === null ? "" : ` · about ${duration(secondsLeft)} left`;
    this.#bar.value = done / total;
    setText(this.#waitText, `Reading the prompt: ${count(done)} of ${count(total)} tokens${left}`);
  }
}

function describeEnd(message) {
  const { stats } = message;
  const notes = [cutOf(message)];
  if (stats?.decode_tokens) {
    const speed = rate(stats.decode_tokens / stats.decode_seconds);
    notes.push(`${count(stats.decode_tokens + 1)} tokens at ${speed}/s`);
  }
  return notes.filter(Boolean).join(" · ");
}
