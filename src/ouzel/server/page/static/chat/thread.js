// The messages of the conversation on show. It follows a growing answer until the user scrolls up.

import { find } from "../dom.js";
import { AnswerView } from "./answer-view.js";
import { isUnsent } from "./conversation.js";
import { QuestionView } from "./question-view.js";

const NEAR_PIXELS = 24;

export class Thread {
  #scroller = find("#scroller");
  #list = find("#thread");
  #actions;
  #conversation;
  #views = [];
  #isFollowing = true;

  constructor(actions) {
    this.#actions = actions;
    let lastTop = 0;
    this.#scroller.onscroll = () => {
      const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
      const isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_PIXELS;
      this.#isFollowing = isAtEnd || (this.#isFollowing && scrollTop >= lastTop);
      lastTop = scrollTop;
    };
    // Unfolding or editing makes the thread longer too, and must not scroll away from the spot.
    this.#list.addEventListener("click", () => (this.#isFollowing = false), { capture: true });
    const observer = new ResizeObserver(() => this.#isFollowing && this.follow());
    observer.observe(this.#list);
    observer.observe(this.#scroller);
  }

  follow() {
    this.#isFollowing = true;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  show(conversation, answer) {
    const { messages } = conversation;
    const kept = conversation === this.#conversation ? messages.length : 0;
    this.#conversation = conversation;
    for (const view of this.#views.splice(kept)) view.element.remove();
    messages.forEach((message, index) => {
      if (!this.#views[index]) {
        const View = message.role === "user" ? QuestionView : AnswerView;
        this.#views[index] = new View(index, this.#actions);
        this.#list.append(this.#views[index].element);
      }
      this.#views[index].show(message, answer, isUnsent(messages, index));
    });
    find("#welcome").hidden = messages.length > 0;
  }
}
