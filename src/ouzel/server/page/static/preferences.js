// Small things to remember, which the page can do without if the browser refuses them.

function memory(storage) {
  const held = new Map();
  return {
    get(name, otherwise) {
      try {
        return held.get(name) ?? JSON.parse(storage().getItem(`ouzel.${name}`)) ?? otherwise;
      } catch {
        return otherwise;
      }
    },
    set(name, value) {
      held.set(name, value);
      try {
        storage().setItem(`ouzel.${name}`, JSON.stringify(value));
      } catch {
        // It lasts until the next reload.
      }
    },
    remove(name) {
      held.delete(name);
      try {
        storage().removeItem(`ouzel.${name}`);
      } catch {
        // It was never stored.
      }
    },
  };
}

export const forBrowser = memory(() => localStorage);
export const forTab = memory(() => sessionStorage);
