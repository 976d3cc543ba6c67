// A row of small pictures, of a message's images or of those that wait in a draft.

import { element, iconButton } from "../dom.js";
import { loadImage } from "./image-store.js";

export class Thumbnails {
  element = element("ul", { className: "thumbnails", ariaLabel: "Images", hidden: true });
  #shownIds = "";
  #remove;

  /** With `remove`, each has a button that takes it off. */
  constructor(remove) {
    this.#remove = remove;
  }

  show(images = []) {
    const ids = images.map(({ id }) => id).join();
    if (ids === this.#shownIds) return;
    this.#shownIds = ids;
    this.element.hidden = !images.length;
    this.element.replaceChildren(...images.map((image) => this.#item(image)));
  }

  #item(image) {
    const name = element("span", {}, image.name);
    const item = element("li", { title: image.name }, name);
    if (this.#remove) {
      item.append(iconButton("close", `Remove ${image.name}`, () => this.#remove(image)));
    }
    draw(image, name);
    return item;
  }
}

/** The name stays if the browser cannot draw the format, as most cannot HEIC or TIFF. */
async function draw(image, name) {
  const blob = await loadImage(image);
  if (!blob) return name.append(" (lost)");
  const picture = element("img", { alt: image.name, src: URL.createObjectURL(blob) });
  picture.onload = picture.onerror = ({ type }) => {
    URL.revokeObjectURL(picture.src);
    if (type === "load") name.replaceWith(picture);
  };
}
