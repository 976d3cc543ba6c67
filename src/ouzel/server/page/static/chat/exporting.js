// A conversation as a file: JSON for `/load` in `ouzel chat`, or Markdown to read.

import { element, find } from "../dom.js";
import { cutOf, titleOf, turnsOf, wordsOf } from "./conversation.js";
import { dataUrlsOf } from "./image-store.js";

const HEADINGS = { system: "System", user: "User", assistant: "Assistant" };
const WRITERS = { json: asJson, md: asMarkdown };
const FENCE = /^(?<indent>(?:\s|[-*+] |\d+[.)] )*)(?<marks>`{3,}(?!.*`)|~{3,})(?<info>.*)/;

export function startExporting(getConversation) {
  find("#open-export").onclick = () => find("#export").showModal();
  find("#export form").onsubmit = async ({ submitter: { value: suffix } }) => {
    if (!suffix) return;
    const conversation = getConversation();
    const words = titleOf(conversation)
      .toLowerCase()
      .match(/[\p{L}\p{M}\p{N}]+/gu) ?? ["chat"];
    const withUrls = async (turn) => ({ ...turn, urls: await dataUrlsOf(turn) });
    const turns = await Promise.all(turnsOf(conversation).map(withUrls));
    download(`${words.join("-")}.${suffix}`, WRITERS[suffix](turns, titleOf(conversation)));
  };
}

function asJson(turns) {
  const messages = turns.map((turn) => ({ ...wordsOf(turn, turn.urls), model: turn.model }));
  const version = messages.some(({ images }) => images) ? 2 : 1; // which an older Ouzel can read
  return `${JSON.stringify({ format: "ouzel-chat", version, messages }, null, 2)}\n`;
}

function asMarkdown(turns, title) {
  const sections = turns.map((turn) => {
    const { role, content, reasoning_content } = turn;
    const reasoning = reasoning_content?.trim().replace(/^/gm, "> ");
    const note = role === "assistant" && noteOn(turn);
    const images = turn.urls.map((url) => (url ? `![Image](${url})` : "*A lost image*"));
    const parts = [`## ${HEADINGS[role]}`, ...images, reasoning, closeFence(content), note];
    return parts.filter(Boolean).join("\n\n");
  });
  const heading = `<!-- ouzel-chat, version 1 -->\n# ${title}`;
  return `${[heading, ...sections].join("\n\n")}\n`;
}

/** Which model wrote an answer, and whether it was cut. */
function noteOn(answer) {
  const model = answer.model?.replace(/[\\`*<&[]|(?<![a-z\d])_|_(?![a-z\d])/gi, "\\$&");
  const note = [model && `By ${model}`, cutOf(answer)].filter(Boolean).join(" · ");
  return note && `*${note}*`;
}

/** A block of code that a text leaves open would take in all the later turns. */
function closeFence(text) {
  let open = null;
  for (const line of text.split(/\r\n?|\n/)) {
    const fence = line.match(FENCE)?.groups;
    if (!open) open = fence;
    else if (fence && closes(fence, open)) open = null;
  }
  if (!open) return text;
  return `${text.replace(/\n?$/, "\n")}${open.indent.replace(/\S/g, " ")}${open.marks}`;
}

function closes({ indent, marks, info }, open) {
  const isAlone = !(indent + info).trim();
  return isAlone && marks.startsWith(open.marks) && indent.length < open.indent.length + 4;
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
