// What the user can do with conversations, and which of them is on show.

import { find } from "../dom.js";
import { closeDrawers } from "../layout.js";
import { forBrowser } from "../preferences.js";
import { Answer } from "./answer.js";
import { Composer } from "./composer.js";
import { addVersion, chooseVersion, newConversation, titleOf } from "./conversation.js";
import { startExporting } from "./exporting.js";
import { Library } from "./library.js";
import { ModelPicker, startSettings } from "./settings.js";
import { Sidebar } from "./sidebar.js";
import { Thread } from "./thread.js";

const SAVE_MILLISECONDS = 1000; // between saves of an answer that is being written

const answers = new Map(); // conversation -> the answer that it is getting
const library = new Library({
  isInUse: (conversation) => answers.has(conversation),
  onChange: draw,
});
const sidebar = new Sidebar({ open, remove });
const thread = new Thread({ edit, regenerate, choose });
const composer = new Composer({ send, stop: () => answers.get(current)?.stop() });
const picker = new ModelPicker((model) => configure({ ...current.settings, model }));
let current;

export function startChat() {
  const openLinked = () => open(library.get(location.hash.slice(1)));
  const saveAnswers = () => answers.forEach((_, conversation) => library.save(conversation));
  addEventListener("hashchange", openLinked);
  addEventListener("pagehide", saveAnswers);
  document.addEventListener("visibilitychange", saveAnswers); // a phone may give no other warning
  find("#new-chat").onclick = () => open();
  startSettings(() => current.settings, configure);
  startExporting(() => current);
  openLinked();
}

export function offerModels(names) {
  picker.offer(names);
  picker.show(current.settings.model);
}

function open(conversation = newConversation(forBrowser.get("settings", {}))) {
  current = conversation;
  closeDrawers();
  composer.open(library.get(current.id) ? current.id : "new");
  draw();
  thread.follow();
}

function remove(conversation) {
  if (!confirm(`Delete “${titleOf(conversation)}”?`)) return;
  answers.get(conversation)?.stop();
  answers.delete(conversation);
  library.remove(conversation);
  if (conversation === current) open();
  else draw();
}

function configure(settings) {
  current.settings = settings;
  forBrowser.set("settings", settings);
  if (current.messages.length) save(current);
}

function send(content) {
  current.messages.push({ role: "user", content }, emptyAnswer());
  respond(current);
  composer.open(current.id);
}

function edit(index, content) {
  addVersion(current, index, { role: "user", content });
  current.messages.push(emptyAnswer());
  respond(current);
}

function regenerate(index) {
  addVersion(current, index, emptyAnswer());
  respond(current);
}

function choose(index, place) {
  chooseVersion(current, index, place);
  save(current);
}

function emptyAnswer() {
  return { role: "assistant", content: "" };
}

async function respond(conversation) {
  const answer = new Answer(conversation);
  answers.set(conversation, answer);
  conversation.updated = Date.now();
  save(conversation);
  thread.follow();
  composer.focus();
  find("#announcer").textContent = "";

  const saving = setInterval(() => save(conversation), SAVE_MILLISECONDS);
  await answer.run(picker.chosen, () => conversation === current && thread.show(current, answer));
  clearInterval(saving);
  if (!answers.delete(conversation)) return; // it has been deleted
  save(conversation);
  find("#announcer").textContent = answer.message.error ?? "The answer has ended.";
}

function save(conversation) {
  library.save(conversation);
  draw();
}

function draw() {
  const isEmpty = !current.messages.length;
  const hash = isEmpty ? "" : `#${current.id}`;
  if (location.hash !== hash) history.replaceState(null, "", hash || location.pathname);
  document.title = isEmpty ? "Ouzel" : `${titleOf(current)} · Ouzel`;
  find("#open-export").disabled = isEmpty;
  sidebar.show(library.newestFirst(), current);
  thread.show(current, answers.get(current));
  composer.show(answers.has(current));
  picker.show(current.settings.model);
}
