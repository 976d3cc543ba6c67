// Calls to the server, with its key.

import { find } from "./dom.js";
import { forTab } from "./preferences.js";

const UNREACHABLE = "The server does not answer. Check that ouzel serve is running.";
const PATIENCE_MILLISECONDS = 4000;

let askingForKey = null;

/** A suspended server neither answers nor refuses. Then `onLate` gets an error, and it waits on. */
export async function getJson(route, onLate) {
  const warn = () => askingForKey || onLate(new Error(UNREACHABLE));
  const timer = setInterval(warn, PATIENCE_MILLISECONDS);
  try {
    return await (await call(route)).json();
  } finally {
    clearInterval(timer);
  }
}

export async function postJson(route, value) {
  return (await call(route, { method: "POST", body: JSON.stringify(value) })).json();
}

/** The server-sent events that answer a POST. They end early if the connection breaks. */
export async function* postForEvents(route, value, signal) {
  const response = await call(route, { method: "POST", body: JSON.stringify(value), signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  while (true) {
    const { done, value: text } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const frames = (rest + text).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      const event = JSON.parse(frame.slice("data: ".length));
      if (event.error) throw failure(event.error);
      yield event;
    }
  }
}

async function call(route, options) {
  const key = forTab.get("key");
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(`page/${route}`, { ...options, headers }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  if (response.status === 401) {
    if (key === forTab.get("key")) await (askingForKey ??= askForKey(Boolean(key)));
    return call(route, options);
  }
  const body = await response.json().catch(() => ({})); // a proxy has errors of its own
  throw failure(body.error ?? { message: `the server answered with status ${response.status}` });
}

/** An error `isRefusal` if the request itself was at fault, and has an `overflow` if too long. */
function failure({ message, code, type }) {
  const sizes = code === "context_length_exceeded" && message.match(/(\d+) tokens > (\d+)/);
  const overflow = sizes && { tokens: Number(sizes[1]), context: Number(sizes[2]) };
  const isRefusal = type === "invalid_request_error" && code !== "rate_limit_exceeded";
  return Object.assign(new Error(`Error: ${message}.`), { isRefusal, overflow });
}

function askForKey(wasRefused) {
  const [dialog, form, input] = [find("#key"), find("#key form"), find("#key input")];
  find("#key .problem").hidden = !wasRefused;
  form.reset();
  dialog.showModal();
  // Nothing works without the key, so Escape does not get rid of the question.
  dialog.onclose = () => askingForKey && !dialog.open && dialog.showModal();
  return new Promise((resolve) => {
    form.onsubmit = () => {
      forTab.set("key", input.value.trim());
      askingForKey = null;
      resolve();
    };
  });
}
