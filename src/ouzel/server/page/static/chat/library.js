// The stored conversations, each under a key of its own, so that tabs do not overwrite each other.
//
// They are in localStorage because its writes finish at once, even as a page is being left.

import { notify } from "../notices.js";
import { imagesOf, newId } from "./conversation.js";

const PREFIX = "ouzel.chat.";
const FORMAT = "ouzel-page-chat";
const [TEXT_VERSION, IMAGES_VERSION] = [1, 2]; // an older page would leave the images out

const UNSAVED =
  "This browser's storage is full or turned off, so the latest messages are not saved. " +
  "Export the conversation before you leave, or delete older ones.";
const UNREADABLE =
  "Some stored conversations are damaged or from a newer Ouzel. They are kept, but not shown.";

export class Library {
  #conversations = new Map();
  #unsaved = new Set();

  /** A conversation that `isInUse` here is never replaced by another tab's, but may be deleted. */
  constructor({ isInUse, onChange, onDelete }) {
    for (const id of storedIds()) this.#adopt(id);
    addEventListener("storage", ({ key, newValue }) => {
      if (!key?.startsWith(PREFIX)) return;
      const id = key.slice(PREFIX.length);
      const ours = this.get(id);
      if (ours && newValue === null) return onDelete(ours);
      if (isInUse(ours) || this.#unsaved.has(ours)) return;
      this.#adopt(id);
      onChange();
    });
    addEventListener("beforeunload", (event) => {
      for (const conversation of [...this.#unsaved]) this.save(conversation);
      if (this.#unsaved.size) event.preventDefault();
    });
  }

  get(id) {
    return this.#conversations.get(id);
  }

  newestFirst() {
    return [...this.#conversations.values()].sort((a, b) => b.updated - a.updated);
  }

  /** If another tab has changed it meanwhile, both are kept: this one becomes a copy. */
  save(conversation) {
    const theirs = read(conversation.id);
    if (theirs && theirs.revision !== conversation.revision) {
      this.#conversations.set(theirs.id, theirs);
      Object.assign(conversation, { id: newId(), isCopy: true });
    }
    this.#conversations.set(conversation.id, conversation);
    try {
      const version = imagesOf(conversation.messages).length ? IMAGES_VERSION : TEXT_VERSION;
      const record = { ...conversation, format: FORMAT, version, revision: newId() };
      localStorage.setItem(PREFIX + conversation.id, JSON.stringify(record));
      conversation.revision = record.revision;
      this.#unsaved.delete(conversation);
    } catch {
      this.#unsaved.add(conversation);
    }
    notify("storage", this.#unsaved.size ? UNSAVED : "");
  }

  remove(conversation) {
    this.#conversations.delete(conversation.id);
    this.#unsaved.delete(conversation);
    if (conversation.revision) localStorage.removeItem(PREFIX + conversation.id);
    notify("storage", "");
    for (const waiting of [...this.#unsaved]) this.save(waiting);
  }

  #adopt(id) {
    const stored = read(id);
    if (stored) this.#conversations.set(id, Object.assign(this.get(id) ?? {}, stored));
    else if (storedIds().includes(id)) notify("format", UNREADABLE);
    else this.#conversations.delete(id);
  }
}

function storedIds() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
    return keys.map((key) => key.slice(PREFIX.length));
  } catch {
    return [];
  }
}

function read(id) {
  try {
    const { format, version, ...conversation } = JSON.parse(localStorage.getItem(PREFIX + id));
    const { settings, messages } = conversation;
    const isWhole = settings && messages.every((message) => typeof message.content === "string");
    const isKnown = format === FORMAT && [TEXT_VERSION, IMAGES_VERSION].includes(version);
    return isKnown && isWhole ? conversation : null;
  } catch {
    return null;
  }
}
