// How much of the model's context a conversation takes, and what to do when it is full.

import { find, setText } from "../dom.js";
import { count, percent } from "../format.js";

const NEARLY_FULL = 0.9;
const LARGER = "serve with a larger --context or --memory";
const WAYS_ON = `Start a new chat, edit an earlier message to go on from there, or ${LARGER}.`;

/** `context` is in tokens, and is not known until the model has been seen in memory. */
export function showContext(messages, context) {
  const used = usedTokens(messages);
  const share = Math.min(1, used / context) || 0;
  const isNearlyFull = share >= NEARLY_FULL;
  const meter = find("#context progress");
  find("#context").classList.toggle("full", isNearlyFull);
  meter.hidden = !share;
  meter.value = share;
  const tokens = context ? `${count(used)} of ${count(context)} tokens` : `${count(used)} tokens`;
  const text = `Context: ${tokens}${isNearlyFull ? `, ${percent(share)} full. ${WAYS_ON}` : ""}`;
  setText(find("#context span"), used ? text : "");
}

/** What to do about a prompt of too many `tokens`. `messages` end with the question. */
export function remedyFor(messages, { tokens, context }) {
  const hasRoom = usedTokens(messages) < NEARLY_FULL * context;
  const isLong = messages.at(-1).content.length > tokens - context;
  if (hasRoom && (isLong || messages.length === 1)) return `Shorten the message, or ${LARGER}.`;
  return `This conversation has filled the context. ${WAYS_ON}`;
}

/** As of the latest answer that the model began. */
function usedTokens(messages) {
  const answer = messages.findLast(({ stats, prompt_tokens }) => stats || prompt_tokens);
  const stats = answer?.stats;
  return stats ? stats.prompt_tokens + stats.decode_tokens + 1 : (answer?.prompt_tokens ?? 0);
}
