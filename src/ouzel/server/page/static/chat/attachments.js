// The images that go with the next message: pasted, dropped or picked.

import { find } from "../dom.js";
import { notify } from "../notices.js";
import { forTab } from "../preferences.js";
import { releaseImages, storeImage } from "./image-store.js";
import { Thumbnails } from "./thumbnails.js";

const MOST_BYTES = 20 * 2 ** 20; // so that a request with one image fits any server
const FORMATS = ["jpeg", "png", "gif", "bmp", "webp", "tiff", "avif", "heic", "heif"];
const SPELLINGS = { jpg: "jpeg", tif: "tiff" };

export class Attachments {
  images = [];
  #draftName;
  #thumbnails = new Thumbnails((image) => this.#remove(image));
  #storing = Promise.resolve();

  constructor() {
    const input = find("#files");
    input.accept = [...FORMATS, ...Object.keys(SPELLINGS)].map((suffix) => `.${suffix}`).join();
    input.onchange = () => {
      this.#add([...input.files]);
      input.value = "";
    };
    find("#attach").onclick = () => input.click();
    find("#composer").prepend(this.#thumbnails.element);
    find("#draft").onpaste = (event) => {
      const { files, types } = event.clipboardData;
      // An office program adds a picture of the cells or words that were copied.
      const isText = types.includes("text/html") && event.clipboardData.getData("text/plain");
      if (!files.length || isText) return;
      event.preventDefault();
      this.#add([...files]);
    };
    for (const type of ["dragover", "dragleave", "drop"]) {
      addEventListener(type, (event) => {
        if (!event.dataTransfer.types.includes("Files")) return;
        event.preventDefault(); // or the browser would leave the page for the file
        find("#composer").classList.toggle("dropping", type === "dragover");
        if (type === "drop") this.#add([...event.dataTransfer.files]);
      });
    }
  }

  /** Resolves once all that has been added is among the `images`. */
  get ready() {
    return this.#storing;
  }

  /** Shows a draft's images. With `keeps`, those on show are added to them. */
  open(draftName, keeps) {
    const kept = keeps ? this.images : [];
    this.#draftName = `images.${draftName}`;
    this.#set([...forTab.get(this.#draftName, []), ...kept]);
  }

  take() {
    const { images } = this;
    this.#set([]);
    notify("attaching", "");
    return images;
  }

  #add(files) {
    notify("attaching", "");
    const store = (file) => this.#store(file).catch((error) => refuse(file, error));
    for (const file of files) this.#storing = this.#storing.then(() => store(file));
    find("#draft").focus();
  }

  async #store(file) {
    const suffix = file.name.split(".").at(-1).toLowerCase();
    const named = [file.type.replace("image/", ""), SPELLINGS[suffix] ?? suffix];
    const format = named.find((name) => FORMATS.includes(name));
    if (!format) throw new Error("Attach a JPEG, PNG, GIF, BMP, WebP, TIFF, AVIF or HEIC image.");
    if (file.size > MOST_BYTES) throw new Error(`Shrink it to ${MOST_BYTES / 2 ** 20} MiB.`);
    const image = await storeImage(file, `image/${format}`);
    this.#set([...this.images, image]);
  }

  #remove(image) {
    this.#set(this.images.filter(({ id }) => id !== image.id));
    releaseImages([image]);
    find("#draft").focus();
  }

  #set(images) {
    this.images = images;
    if (images.length) forTab.set(this.#draftName, images);
    else forTab.remove(this.#draftName);
    this.#thumbnails.show(images);
  }
}

function refuse(file, { message }) {
  notify("attaching", `“${file.name}” was not attached. ${message}`);
}
