// What the user can do with conversations, and which of them is on show.

import { find } from "../dom.js";
import { closeDrawers, navigate, onEscape } from "../layout.js";
import { notify } from "../notices.js";
import { forBrowser } from "../preferences.js";
import { Answer } from "./answer.js";
import { Composer } from "./composer.js";
import { showContext } from "./context.js";
import { addVersion, chooseVersion, imagesOf, newConversation, titleOf } from "./conversation.js";
import { startExporting } from "./exporting.js";
import { releaseImages, sweepImages } from "./image-store.js";
import { Library } from "./library.js";
import { ModelPicker } from "./model-picker.js";
import { startSettings } from "./settings.js";
import { Sidebar } from "./sidebar.js";
import { Thread } from "./thread.js";

const SAVE_MILLISECONDS = 1000; // between saves of an answer that is being written

const answers = new Map(); // conversation -> the answer that it is getting
const contexts = new Map(); // model -> the tokens that it can hold
const library = new Library({
  isInUse: (conversation) => answers.has(conversation),
  onChange: draw,
  onDelete: (conversation) => drop(conversation, { isByAnotherTab: true }),
});
const sidebar = new Sidebar({ open: goTo, remove });
const thread = new Thread({ edit, regenerate, choose });
const composer = new Composer({ send, stop });
const picker = new ModelPicker((model) => configure({ ...current.settings, model }));
let current;

export function startChat() {
  const openLinked = () => open(library.get(location.hash.slice(1)));
  const saveAnswers = () => answers.forEach((_, conversation) => library.save(conversation));
  addEventListener("popstate", () => location.hash === hashOf(current) || openLinked());
  addEventListener("pagehide", saveAnswers);
  document.addEventListener("visibilitychange", saveAnswers); // a phone may give no other warning
  find("#new-chat").onclick = () => goTo(blankConversation());
  onEscape(stop);
  startSettings(() => current.settings, configure);
  startExporting(() => current);
  openLinked();
  sweepImages();
}

/** `engine` describes the model in memory, if there is one. */
export function offerModels(names, engine) {
  if (engine) contexts.set(engine.model, engine.context);
  picker.offer(names, engine?.model);
  drawModel();
}

function blankConversation() {
  return newConversation(forBrowser.get("settings", {}));
}

function hashOf({ id, messages }) {
  return messages.length ? `#${id}` : "";
}

/** Opens a conversation so that Back returns to this one. */
function goTo(conversation) {
  const hash = hashOf(conversation);
  if (hash === location.hash) closeDrawers();
  else navigate(hash || location.pathname);
  open(conversation);
}

function open(conversation = blankConversation(), keepsDraft = false) {
  current = conversation;
  notify("deleted", "");
  composer.open(library.get(current.id) ? current.id : "new", keepsDraft);
  draw();
  thread.follow();
}

function remove(conversation) {
  if (confirm(`Delete “${titleOf(conversation)}”?`)) drop(conversation, { isByAnotherTab: false });
}

function drop(conversation, { isByAnotherTab }) {
  answers.get(conversation)?.stop();
  answers.delete(conversation);
  library.remove(conversation); // again after another tab, in case a save has crossed its deleting
  releaseImages(imagesOf(conversation.messages));
  if (conversation !== current) return draw();
  open(blankConversation(), isByAnotherTab);
  if (isByAnotherTab) notify("deleted", `“${titleOf(conversation)}” was deleted in another tab.`);
}

function configure(settings) {
  current.settings = settings;
  forBrowser.set("settings", settings);
  if (current.messages.length) library.save(current);
  draw();
}

function send(content, images) {
  current.messages.push(question(content, images), emptyAnswer());
  respond(current);
  composer.open(current.id);
}

function stop() {
  answers.get(current)?.stop();
}

function edit(index, content, images) {
  addVersion(current, index, question(content, images));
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

function question(content, images) {
  return images.length ? { role: "user", content, images } : { role: "user", content };
}

function emptyAnswer() {
  return { role: "assistant", content: "" };
}

/** The conversation keeps to the model that answers it. So do new ones, if theirs is gone too. */
function settleModel({ settings }) {
  const defaults = forBrowser.get("settings", {});
  const model = picker.chosen;
  if (defaults.model && defaults.model === settings.model) {
    forBrowser.set("settings", { ...defaults, model });
  }
  settings.model = model;
}

async function respond(conversation) {
  settleModel(conversation);
  const answer = new Answer(conversation);
  answers.set(conversation, answer);
  conversation.updated = Date.now();
  save(conversation);
  thread.follow();
  composer.focus();
  notify("deleted", "");
  find("#announcer").textContent = "";

  const saving = setInterval(() => save(conversation), SAVE_MILLISECONDS);
  await answer.run(() => conversation === current && thread.show(current, answer));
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
  const hash = hashOf(current);
  if (location.hash !== hash) history.replaceState(history.state, "", hash || location.pathname);
  document.title = isEmpty ? "Ouzel" : `${titleOf(current)} · Ouzel`;
  find("#open-export").disabled = isEmpty;
  sidebar.show(library.newestFirst(), current);
  thread.show(current, answers.get(current));
  composer.show(answers.has(current));
  drawModel();
}

function drawModel() {
  picker.show(current.settings.model);
  showContext(current.messages, contexts.get(picker.chosen));
}
