// Buttons that copy.

import { element, icon, iconButton } from "../dom.js";

const DONE_MILLISECONDS = 1500;

export function copyButton(label, getText) {
  const button = iconButton("copy", label, async () => {
    button.replaceChildren(icon((await copy(getText())) ? "done" : "close"));
    button.focus();
    setTimeout(() => button.replaceChildren(icon("copy")), DONE_MILLISECONDS);
  });
  return button;
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page that comes from another machine without TLS has only the old way.
    const area = document.body.appendChild(
      element("textarea", { value: text, className: "unseen" }),
    );
    area.select();
    const isCopied = document.execCommand("copy");
    area.remove();
    return isCopied;
  }
}
