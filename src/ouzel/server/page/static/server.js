// Calls to the server, with its key.

import { find } from "./dom.js";
import { forTab } from "./preferences.js";

const UNREACHABLE = "The server does not answer. Check that ouzel serve is running.";

let askingForKey = null;

export async function getJson(route) {
  return (await call(route)).json();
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

/** An error `isRefusal` if the server found fault with the request itself. */
function failure({ message, code, type }) {
  const isFull = code === "context_length_exceeded";
  const remedy = isFull
    ? " Shorten the message, start a new chat, or serve a larger --context."
    : "";
  const isRefusal = type === "invalid_request_error" && code !== "rate_limit_exceeded";
  return Object.assign(new Error(`Error: ${message}.${remedy}`), { isRefusal });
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
      forTab.set("key", input.value);
      askingForKey = null;
      resolve();
    };
  });
}
