// A conversation is plain data: { id, updated, settings, messages }.
//
// A message has `role` and `content`. An answer may add `reasoning_content`, its `model`,
// `prompt_tokens`, `stats`, `notice` (if the context cut it) and `ending`: "stop", "length",
// "stopped" or "error", and none while it is unfinished. With an `error` it `keepsQuestion` if the
// request was not at fault. A question may add `images`, which image-store.js keeps.
//
// Editing and regenerating discard nothing. The message at the fork keeps the other `versions` of
// everything from there on, and its own `place` among them.

const TITLE_CHARACTERS = 60;
const LOST = "[image omitted: the browser no longer has it]\n";
const CUTS = { stop: "", length: "Cut at the token limit", stopped: "Stopped" };

export function newId() {
  return crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
}

export function newConversation(settings) {
  return { id: newId(), updated: Date.now(), settings: { ...settings }, messages: [] };
}

export function titleOf({ messages, isCopy }) {
  const [{ content = "", images = [] } = {}] = messages;
  const start = (content.trim() || (images[0]?.name ?? "")).slice(0, 2 * TITLE_CHARACTERS);
  const title = [...start.replace(/\s+/g, " ")].slice(0, TITLE_CHARACTERS).join("");
  return isCopy ? `Copy: ${title}` : title;
}

/** The messages that say something, after the system prompt if there is one. */
export function turnsOf({ settings, messages }) {
  const turns = messages.filter(hasText);
  return settings.system?.trim() ? [{ role: "system", content: settings.system }, ...turns] : turns;
}

/** What a model gets of a message, given the data URLs of its images. A lost one is null. */
export function wordsOf({ role, content, reasoning_content }, urls) {
  const images = urls.filter(Boolean).map((url) => url.slice(url.indexOf(",") + 1));
  const words = { role, content: LOST.repeat(urls.length - images.length) + content };
  if (reasoning_content) words.reasoning_content = reasoning_content;
  return images.length ? { ...words, images } : words;
}

/** Those of every version of the messages. */
export function imagesOf(messages) {
  return messages.flatMap(({ images = [], versions = [] }) => [
    ...images,
    ...versions.flatMap(imagesOf),
  ]);
}

/** Why an answer's text breaks off, or "" if it does not. */
export function cutOf(answer) {
  if (answer.ending === "error") return hasText(answer) ? "Cut by an error" : "";
  return answer.notice ? "Cut by the context" : (CUTS[answer.ending] ?? "Unfinished");
}

/** A question that the server refused would fail every later one, so it is marked and left out. */
export function isUnsent(messages, index) {
  const answer = messages[index + 1];
  return answer?.ending === "error" && !hasText(answer) && !answer.keepsQuestion;
}

export function withoutUnsent({ settings, messages }) {
  return { settings, messages: messages.filter((_, index) => !isUnsent(messages, index)) };
}

/** Puts `message` in the place of the one at `index` and all that follow it. */
export function addVersion(conversation, index, message) {
  const versions = takeVersions(conversation, index).filter((version) => version.some(hasText));
  showVersion(conversation, [...versions, [message]], versions.length);
}

export function chooseVersion(conversation, index, place) {
  showVersion(conversation, takeVersions(conversation, index), place);
}

function takeVersions(conversation, index) {
  const [{ versions = [], place = 0, ...first }, ...rest] = conversation.messages.splice(index);
  return versions.toSpliced(place, 0, [first, ...rest]);
}

function showVersion(conversation, versions, place) {
  const shown = versions[place];
  Object.assign(shown[0], { versions: versions.toSpliced(place, 1), place });
  conversation.messages.push(...shown);
}

function hasText(message) {
  return Boolean(message.content || message.reasoning_content || message.images);
}
