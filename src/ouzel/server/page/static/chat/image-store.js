// The images of conversations. A message has only each one's { id, name }, and the files are in
// IndexedDB, because localStorage is too small for one photo.

import { notify } from "../notices.js";
import { newId } from "./conversation.js";

const STORE = "images";
const DRAFT_MILLISECONDS = 7 * 24 * 3600 * 1000; // for which another tab's draft may need an image
const UNSAVED =
  "This browser's storage is full or turned off, so an image will be lost with this tab. " +
  "Export the conversation before you leave.";

const unsaved = new Map(); // id -> blob
let opening;

/** The bytes are copied, since the file may change or go. */
export async function storeImage(file, type) {
  const [id, bytes] = [newId(), await file.arrayBuffer()];
  try {
    await transact("readwrite", (store) => store.put({ bytes, type, added: Date.now() }, id));
  } catch {
    unsaved.set(id, new Blob([bytes], { type }));
    notify("images", UNSAVED);
  }
  return { id, name: file.name };
}

/** Gives null if the browser has lost it. */
export async function loadImage({ id }) {
  const record = await read(id);
  return record ? new Blob([record.bytes], { type: record.type }) : (unsaved.get(id) ?? null);
}

/** Each image as a data URL, or null if it is lost. */
export function dataUrlsOf({ images = [] }) {
  return Promise.all(images.map(async (image) => asDataUrl(await loadImage(image))));
}

/** Deletes those of the images that no stored conversation has. A copy shares its original's. */
export async function releaseImages(images) {
  const ids = unused(images.map(({ id }) => id));
  if (ids.length) await erase(ids);
}

/** Deletes the images of drafts that were abandoned. */
export async function sweepImages() {
  const ids = await transact("readonly", (store) => store.getAllKeys()).catch(() => []);
  for (const id of unused(ids)) {
    if ((await read(id))?.added < Date.now() - DRAFT_MILLISECONDS) await erase([id]);
  }
}

/** By their text, so that the conversations of a newer Ouzel keep their images too. */
function unused(ids) {
  try {
    const texts = [...Object.values(localStorage), ...Object.values(sessionStorage)];
    return ids.filter((id) => !texts.some((text) => text.includes(id)));
  } catch {
    return [];
  }
}

function read(id) {
  return transact("readonly", (store) => store.get(id)).catch(() => null);
}

function erase(ids) {
  ids.forEach((id) => unsaved.delete(id));
  return transact("readwrite", (store) => ids.map((id) => store.delete(id)).at(-1)).catch(() => {});
}

/** The result of the request that `work` makes, once its transaction has been committed. */
async function transact(mode, work) {
  const transaction = (await (opening ??= open())).transaction(STORE, mode);
  const request = work(transaction.objectStore(STORE));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

function open() {
  return new Promise((resolve, reject) => {
    const request = indexedDB.open("ouzel", 1);
    request.onupgradeneeded = () => request.result.createObjectStore(STORE);
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

function asDataUrl(blob) {
  if (!blob) return null;
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(reader.result);
    reader.readAsDataURL(blob);
  });
}
