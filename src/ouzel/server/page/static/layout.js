// The theme, and the two panels: columns where there is room, and drawers where there is not.

import { find } from "./dom.js";
import { forBrowser } from "./preferences.js";

class Panel {
  constructor(id, leastWidth) {
    this.element = find(`#${id}`);
    this.toggle = find(`[aria-controls=${id}]`);
    this.room = matchMedia(`(min-width: ${leastWidth})`);
    this.room.onchange = () => this.arrange();
    this.toggle.onclick = () => this.choose(this.element.hidden);
    this.element.querySelector(".closer").onclick = () => this.dismiss();
    this.arrange();
  }

  /** Closes it if it covers the conversation. */
  dismiss() {
    if (this.room.matches || this.element.hidden) return;
    this.show(false);
    this.toggle.focus();
  }

  arrange() {
    this.element.classList.toggle("drawer", !this.room.matches);
    this.show(this.room.matches && forBrowser.get(`shows.${this.element.id}`, true));
  }

  choose(isShown) {
    this.show(isShown);
    if (this.room.matches) forBrowser.set(`shows.${this.element.id}`, isShown);
    else this.element.querySelector(".closer").focus();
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

export function startLayout() {
  document.body.addEventListener(
    "click",
    (event) => event.target === document.body && closeDrawers(),
  );
  addEventListener("keydown", (event) => event.key === "Escape" && closeDrawers());

  const theme = find("#theme");
  theme.value = document.documentElement.dataset.theme = forBrowser.get("theme", "system");
  theme.onchange = () => {
    document.documentElement.dataset.theme = theme.value;
    forBrowser.set("theme", theme.value);
  };
}
