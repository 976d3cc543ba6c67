// The messages of the conversation on show. It follows a growing answer until the user scrolls up.

import { find } from "../dom.js";
import { AnswerView } from "./answer-view.js";
import { isUnsent } from "./conversation.js";
import { QuestionView } from "./question-view.js";

const NEAR_PIXELS = 24;

export class Thread {
  #scroller = find("#scroller");
  #list = find("#thread");
  #toEnd = find("#to-end");
  #actions;
  #conversation;
  #views = [];
  #isFollowing = true;

  constructor(actions) {
    this.#actions = actions;
    let lastTop = 0;
    this.#scroller.onscroll = () => {
      const { scrollTop } = this.#scroller;
      this.#isFollowing = this.#isAtEnd || (this.#isFollowing && scrollTop >= lastTop);
      lastTop = scrollTop;
      this.#offerEnd();
    };
    this.#toEnd.onclick = () => {
      getSelection().removeAllRanges();
      this.follow();
    };
    // Unfolding or editing makes the thread longer too, and must not scroll away from the spot.
    const stay = ({ target }) => {
      if (target.closest("summary, .versions, .edit")) this.#isFollowing = false;
    };
    this.#list.addEventListener("click", stay, { capture: true });
    const observer = new ResizeObserver(() => {
      if (this.#isFollowing && !this.#isSelecting) this.follow();
      else this.#offerEnd();
    });
    observer.observe(this.#list);
    observer.observe(this.#scroller);
  }

  follow() {
    this.#isFollowing = true;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#offerEnd();
  }

  show(conversation, answer) {
    const { messages } = conversation;
    const kept = conversation === this.#conversation ? messages.length : 0;
    this.#conversation = conversation;
    for (const view of this.#views.splice(kept)) view.element.remove();
    let path = conversation.id; // with the versions that lead to a message
    messages.forEach((message, index) => {
      if (message.place) path += `.${index}-${message.place}`;
      if (!this.#views[index]) {
        const View = message.role === "user" ? QuestionView : AnswerView;
        this.#views[index] = new View(index, this.#actions);
        this.#list.append(this.#views[index].element);
      }
      const key = `${path}.${index}`;
      this.#views[index].show(message, { answer, isUnsent: isUnsent(messages, index), key });
    });
    find("#welcome").hidden = messages.length > 0;
  }

  get #isAtEnd() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    return scrollHeight - scrollTop - clientHeight < NEAR_PIXELS;
  }

  get #isSelecting() {
    const { isCollapsed, anchorNode } = getSelection();
    return !isCollapsed && this.#list.contains(anchorNode);
  }

  #offerEnd() {
    this.#toEnd.hidden = this.#isAtEnd;
  }
}
