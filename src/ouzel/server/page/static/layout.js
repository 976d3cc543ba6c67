// The theme, and the two panels: columns where there is room, and drawers where there is not.
//
// An open drawer has an entry in the browser's history, so that Back closes it.

import { find } from "./dom.js";
import { forBrowser } from "./preferences.js";

class Panel {
  constructor(id, leastWidth) {
    this.id = id;
    this.element = find(`#${id}`);
    this.toggle = find(`[aria-controls=${id}]`);
    this.room = matchMedia(`(min-width: ${leastWidth})`);
    this.room.onchange = () => this.arrange();
    this.toggle.onclick = () => this.flip();
    this.element.querySelector(".closer").onclick = () => this.dismiss();
    addEventListener("popstate", () => this.arrange());
    this.arrange();
  }

  get isInHistory() {
    return history.state?.drawer === this.id;
  }

  /** Closes it if it covers the conversation. */
  dismiss() {
    if (this.room.matches || this.element.hidden) return;
    this.show(false);
    this.toggle.focus();
    if (this.isInHistory) history.back();
  }

  arrange() {
    const isColumn = this.room.matches;
    this.element.classList.toggle("drawer", !isColumn);
    this.show(isColumn ? forBrowser.get(`shows.${this.id}`, true) : this.isInHistory);
  }

  flip() {
    if (this.room.matches) forBrowser.set(`shows.${this.id}`, this.element.hidden);
    else history.pushState({ drawer: this.id }, "");
    this.arrange();
    if (!this.room.matches) this.element.querySelector(".closer").focus();
  }

  show(isShown) {
    this.element.hidden = !isShown;
    this.toggle.ariaExpanded = isShown;
    find("main").inert = Boolean(find(".drawer:not([hidden])"));
  }
}

const panels = [new Panel("chats", "74rem"), new Panel("live", "54rem")];

export function closeDrawers() {
  for (const panel of panels) panel.dismiss();
}

/** Adds `address` to the history, in the place of the drawer in which it was chosen, if any. */
export function navigate(address) {
  if (history.state?.drawer) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  for (const panel of panels) panel.arrange();
}

/** Escape closes what lies over the conversation, and calls `action` if nothing does. */
export function onEscape(action) {
  addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || event.isComposing || event.repeat) return;
    if (find("dialog[open], :popover-open")) return; // the browser closes those
    if (find("main").inert) closeDrawers();
    else action();
  });
}

export function startLayout() {
  document.body.addEventListener(
    "click",
    (event) => event.target === document.body && closeDrawers(),
  );

  const theme = find("#theme");
  theme.value = document.documentElement.dataset.theme = forBrowser.get("theme", "system");
  theme.onchange = () => {
    document.documentElement.dataset.theme = theme.value;
    forBrowser.set("theme", theme.value);
  };
}
