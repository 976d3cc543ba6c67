// Banners above the conversation, one for each topic.

import { element, find, setText } from "./dom.js";

const shown = new Map();

/** An empty text takes the topic's banner down. */
export function notify(topic, text) {
  if (!shown.has(topic)) shown.set(topic, find("#notices").appendChild(element("p")));
  setText(shown.get(topic), text);
}
