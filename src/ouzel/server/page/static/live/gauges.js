// The speeds of decoding, prefill and the disk, and the hit rate, each with a line of its past.

import { element, find, setText, shape } from "../dom.js";
import { count, percent, rate } from "../format.js";
import { term } from "../terms.js";

const WINDOW_SECONDS = 2; // that a figure is averaged over
const HISTORY_SECONDS = 30;
const HEIGHT = 20;

class Gauge {
  #value = element("span");
  #line = shape("polyline", {});
  #points = [];

  constructor(name, className, format) {
    this.format = format;
    const viewBox = `${-HISTORY_SECONDS} ${-HEIGHT} ${HISTORY_SECONDS} ${HEIGHT}`;
    const chart = shape(
      "svg",
      { viewBox, preserveAspectRatio: "none", "aria-hidden": true },
      this.#line,
    );
    const parts = [element("dt", {}, term(className, name)), element("dd", {}, this.#value, chart)];
    find("#gauges").append(element("div", { className }, ...parts));
  }

  /** Starts afresh, with the average since loading if there is one. */
  reset(value) {
    this.#points = [];
    setText(this.#value, Number.isFinite(value) ? this.format(value) : "–");
  }

  /** Unless the value `isFresh`, that work has paused, and its last figure stays on show. */
  show(seconds, value, isFresh) {
    if (isFresh) setText(this.#value, this.format(value));
    this.#points = this.#points.filter(([then]) => seconds - then <= HISTORY_SECONDS);
    this.#points.push([seconds, value || 0]);
    const top = Math.max(1, ...this.#points.map(([, height]) => height));
    const points = this.#points.map(
      ([then, height]) => `${then - seconds},${(-HEIGHT * height) / top}`,
    );
    this.#line.setAttribute("points", points.join(" "));
  }
}

// Each gauge, with its figure from what the totals gained. Speeds are by the engine's own time at
// that work, so an answer that is shorter than the window reads right.
const GAUGES = [
  [new Gauge("Tokens/s", "speed", rate), (g) => g.decode_tokens / g.decode_seconds],
  [new Gauge("Prefill tokens/s", "prefill", rate), (g) => g.prefill_tokens / g.prefill_seconds],
  [new Gauge("Disk MB/s", "read", count), (g) => g.disk_bytes / 1e6 / g.seconds || 0],
  [new Gauge("Hit rate", "hit", percent), (g) => g.hits / (g.hits + g.misses)],
];

export class Gauges {
  isBusy = false;

  #looks = [];

  reset() {
    this.#looks = [];
    this.isBusy = false;
  }

  show({ seconds, totals }) {
    if (!this.#looks.length) for (const [gauge, figure] of GAUGES) gauge.reset(figure(totals));
    const now = { seconds, ...totals };
    const start = this.#looks.findLastIndex((look) => seconds - look.seconds >= WINDOW_SECONDS);
    this.#looks = [...this.#looks.slice(Math.max(0, start)), now];
    const gain = gains(this.#looks[0], now);
    const latest = gains(this.#looks.at(-2) ?? now, now);
    this.isBusy = gain.hits + gain.misses + gain.tokens + gain.prefill_tokens + gain.disk_bytes > 0;
    for (const [gauge, figure] of GAUGES) {
      gauge.show(seconds, figure(gain), !Number.isNaN(figure(latest)));
    }
  }
}

function gains(before, now) {
  return Object.fromEntries(Object.keys(now).map((name) => [name, now[name] - before[name]]));
}
