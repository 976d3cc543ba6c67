// Tokens a second, the disk's speed and the hit rate, each with its recent past as a line.

import { element, find, setText, shape } from "../dom.js";
import { count, percent, rate } from "../format.js";

const WINDOW_SECONDS = 2; // that a figure is averaged over
const LEAST_TOKENS = 4; // in the window of their rate, which grows to hold them
const SLOW_WINDOW_SECONDS = 20; // but no further
const HISTORY_SECONDS = 30;
const HEIGHT = 20;

class Gauge {
  #value = element("span");
  #line = shape("polyline", {});
  #points = [];

  constructor(name, className, format, leastTop) {
    Object.assign(this, { format, leastTop });
    const viewBox = `${-HISTORY_SECONDS} ${-HEIGHT} ${HISTORY_SECONDS} ${HEIGHT}`;
    const chart = shape(
      "svg",
      { viewBox, preserveAspectRatio: "none", "aria-hidden": true },
      this.#line,
    );
    const parts = [element("dt", {}, name), element("dd", {}, this.#value, chart)];
    find("#gauges").append(element("div", { className }, ...parts));
  }

  /** A value of NaN is not known. */
  show(seconds, value) {
    setText(this.#value, Number.isNaN(value) ? "–" : this.format(value));
    this.#points = this.#points.filter(
      ([then]) => then <= seconds && seconds - then <= HISTORY_SECONDS,
    );
    this.#points.push([seconds, value || 0]);
    const top = Math.max(this.leastTop, ...this.#points.map(([, height]) => height));
    const points = this.#points.map(
      ([then, height]) => `${then - seconds},${(-HEIGHT * height) / top}`,
    );
    this.#line.setAttribute("points", points.join(" "));
  }
}

export class Gauges {
  isBusy = false;

  #looks = [];
  #tokens = new Gauge("Tokens/s", "speed", rate, 1);
  #disk = new Gauge("Disk MB/s", "read", count, 1);
  #hits = new Gauge("Hit rate", "hit", percent, 1);

  reset() {
    this.#looks = [];
    this.isBusy = false;
  }

  show({ seconds, totals }) {
    const now = { seconds, ...totals };
    this.#looks = [
      ...this.#looks.filter((look) => seconds - look.seconds < SLOW_WINDOW_SECONDS),
      now,
    ];
    const recent =
      this.#looks.findLast((look) => seconds - look.seconds >= WINDOW_SECONDS) ?? this.#looks[0];
    const gain = (name) => now[name] - recent[name];
    const lookups = gain("hits") + gain("misses");

    this.isBusy = lookups + gain("tokens") + gain("disk_bytes") > 0;
    this.#tokens.show(seconds, this.isBusy ? this.#tokenRate(recent, now) : 0);
    this.#disk.show(seconds, gain("disk_bytes") / 1e6 / gain("seconds") || 0);
    this.#hits.show(seconds, gain("hits") / lookups);
  }

  /** A model that takes seconds for a token needs a longer window, or its rate would flicker. */
  #tokenRate(recent, now) {
    const hasEnough = (look) =>
      look.seconds <= recent.seconds && now.tokens - look.tokens >= LEAST_TOKENS;
    const start = this.#looks.findLast(hasEnough) ?? this.#looks[0];
    return (now.tokens - start.tokens) / (now.seconds - start.seconds);
  }
}
