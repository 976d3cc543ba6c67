// A conversation's settings: its system prompt, and fields of a request by their names.

import { find } from "../dom.js";

// A field of type "number" would drop a comma that its locale does not know, and make 7 of 0,7.
const NUMBERS = {
  decimal: { name: "a number, such as 0.7", pattern: /^-?(\d+[.,]?\d*|[.,]\d+)(e-?\d+)?$/i },
  numeric: { name: "a whole number, in digits alone", pattern: /^-?\d+$/ },
};

export function startSettings(getSettings, onChange) {
  const form = find("#settings form");
  const fields = [...form.elements].filter((field) => field.name);
  let before;
  find("#open-settings").onclick = () => {
    before = getSettings();
    for (const field of fields) {
      field.value = before[field.name] ?? "";
      field.setCustomValidity("");
    }
    find("#settings").showModal();
  };
  form.oninput = ({ target: field }) => {
    const value = field.inputMode ? readNumber(field) : field.value || undefined;
    // The browser says what is wrong when the form is submitted.
    onChange({ ...getSettings(), [field.name]: field.validity.valid ? value : before[field.name] });
  };
}

/** Marks the field as invalid unless it is empty or within its bounds. */
function readNumber(field) {
  const { name, pattern } = NUMBERS[field.inputMode];
  const { min = Number.MIN_SAFE_INTEGER, max = Number.MAX_SAFE_INTEGER } = field.dataset;
  const text = field.value.trim();
  const value = Number(text.replace(",", "."));
  const problem = pattern.test(text) ? bound(value, min, max) : `Enter ${name}.`;
  field.setCustomValidity(text ? problem : "");
  return text ? value : undefined;
}

function bound(value, min, max) {
  if (value < min) return `Enter at least ${min}.`;
  return value > max ? `Enter at most ${max}.` : "";
}
