// Small tools for the document. A string among an element's children is text, never HTML.

const SVG = "http://www.w3.org/2000/svg";

export const find = (selector) => document.querySelector(selector);

export const pause = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function icon(name) {
  const use = shape("use", { href: `#icon-${name}` });
  return shape("svg", { class: "icon", "aria-hidden": true }, use);
}

export function iconButton(name, label, onclick) {
  return element("button", { type: "button", ariaLabel: label, title: label, onclick }, icon(name));
}

export function drawIcons() {
  for (const button of document.querySelectorAll("[data-icon]")) {
    button.prepend(icon(button.dataset.icon));
    button.title = button.ariaLabel ?? "";
  }
}

/** Leaves equal text alone, so that a selection in it survives. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Makes a text area grow with its text, and submit its form on Enter where there is a keyboard. */
export function makeEditor(area) {
  area.addEventListener("input", () => fitEditor(area));
  area.addEventListener("keydown", (event) => {
    const isTouch = matchMedia("(pointer: coarse)").matches;
    const isComposing = event.isComposing || event.keyCode === 229; // Safari gives only the code
    if (event.key !== "Enter" || event.shiftKey || isComposing || isTouch) return;
    event.preventDefault();
    area.form.requestSubmit();
  });
}

export function fitEditor(area) {
  area.style.height = "auto";
  area.style.height = `${area.scrollHeight}px`;
}
