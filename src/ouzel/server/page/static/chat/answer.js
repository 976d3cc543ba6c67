// An answer in the making: it writes the server's stream into the conversation's last message.

import { pause } from "../dom.js";
import { postForEvents } from "../server.js";
import { remedyFor } from "./context.js";
import { turnsOf, withoutUnsent, wordsOf } from "./conversation.js";
import { dataUrlsOf } from "./image-store.js";

const CUT_OFF = "The connection to the server broke off. What had arrived is kept.";

// A reload breaks the connection just before the page ends, which is no fault of the server's.
const LEAVING_MILLISECONDS = 500;

export class Answer {
  /** Of the prompt: { done, total, secondsLeft }, once the server has begun on it. */
  progress = null;

  #aborter = new AbortController();
  #firstReport = null;
  #earlier;
  #options;
  #turns;

  constructor(conversation) {
    const { system, ...options } = conversation.settings;
    this.message = conversation.messages.at(-1);
    this.#earlier = conversation.messages.slice(0, -1);
    this.#options = options;
    this.#turns = turnsOf(withoutUnsent(conversation));
  }

  /** It never throws: the message says how it ended. */
  async run(onChange) {
    const { signal } = this.#aborter;
    try {
      const said = async (turn) => wordsOf(turn, await dataUrlsOf(turn));
      const request = { ...this.#options, messages: await Promise.all(this.#turns.map(said)) };
      for await (const event of postForEvents("chat", request, signal)) {
        this.#take(event);
        onChange();
      }
      if (!this.message.ending) throw new Error(CUT_OFF);
    } catch (error) {
      if (signal.aborted) {
        this.message.ending = "stopped";
      } else {
        await pause(LEAVING_MILLISECONDS);
        const remedy = error.overflow ? ` ${remedyFor(this.#earlier, error.overflow)}` : "";
        Object.assign(this.message, {
          ending: "error",
          error: error.message + remedy,
          keepsQuestion: !error.isRefusal,
        });
      }
    }
  }

  stop() {
    this.#aborter.abort();
  }

  #take({ progress, model, prompt_tokens, reasoning, text, finish_reason, notice, stats }) {
    const { message } = this;
    if (progress) this.#estimate(progress.done_tokens, progress.prompt_tokens);
    if (model) Object.assign(message, { model, prompt_tokens });
    if (reasoning) message.reasoning_content = (message.reasoning_content ?? "") + reasoning;
    if (text) message.content += text;
    if (finish_reason) Object.assign(message, { ending: finish_reason, notice, stats });
  }

  /** From the first report on, since the tokens before it may have been cached. */
  #estimate(done, total) {
    const seconds = performance.now() / 1000;
    const first = (this.#firstReport ??= { done, seconds });
    const perToken = (seconds - first.seconds) / (done - first.done);
    this.progress = {
      done,
      total,
      secondsLeft: done > first.done ? (total - done) * perToken : null,
    };
  }
}
