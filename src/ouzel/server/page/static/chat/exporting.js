// A conversation as a file: JSON for `/load` in `ouzel chat`, or Markdown to read.

import { element, find } from "../dom.js";
import { titleOf, turnsOf } from "./conversation.js";

const HEADINGS = { system: "System", user: "User", assistant: "Assistant" };
const WRITERS = { json: asJson, md: asMarkdown };

export function startExporting(getConversation) {
  find("#open-export").onclick = () => find("#export").showModal();
  find("#export form").onsubmit = ({ submitter: { value: suffix } }) => {
    if (!suffix) return;
    const conversation = getConversation();
    const words = titleOf(conversation)
      .toLowerCase()
      .match(/[\p{L}\p{M}\p{N}]+/gu) ?? ["chat"];
    download(`${words.join("-")}.${suffix}`, WRITERS[suffix](conversation));
  };
}

function asJson(conversation) {
  const file = { format: "ouzel-chat", version: 1, messages: turnsOf(conversation) };
  return `${JSON.stringify(file, null, 2)}\n`;
}

function asMarkdown(conversation) {
  const sections = turnsOf(conversation).map(({ role, content, reasoning_content }) => {
    const reasoning = reasoning_content?.trim().replace(/^/gm, "> ");
    return [`## ${HEADINGS[role]}`, reasoning, content].filter(Boolean).join("\n\n");
  });
  const heading = `<!-- ouzel-chat, version 1 -->\n# ${titleOf(conversation)}`;
  return `${[heading, ...sections].join("\n\n")}\n`;
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
