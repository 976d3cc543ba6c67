// The map of layers by experts. A cell glows when its expert is hit or read, and then fades.

import { find, setText } from "../dom.js";
import { count } from "../format.js";
import { Grid } from "./grid.js";

const HALF_LIFE_SECONDS = 0.15;
const LEAST_GLOW = 0.25;

export class ExpertMap {
  #canvas = find("#map");
  #look = null;
  #glow; // { hit, read }: from 0 to 1, for each expert
  #grid;
  #pointer = null;

  constructor() {
    const point = ({ offsetX, offsetY }) => this.#point([offsetX, offsetY]);
    Object.assign(this.#canvas, { onpointermove: point, onpointerdown: point });
    // A finger leaves as soon as it is lifted, before its cell's caption has been read.
    this.#canvas.onpointerleave = ({ pointerType }) => pointerType === "touch" || this.#point(null);
    this.#canvas.onpointercancel = () => this.#point(null);
  }

  reset() {
    this.#look = null;
  }

  show({ seconds, experts }) {
    const before = this.#look;
    const [isCached, hits, misses] = [experts.is_cached, experts.hits, experts.misses].map(decode);
    this.#look = { seconds, counts: experts.counts, isCached, hits, misses };
    if (before) this.#kindle(before, this.#look);
    else this.#glow = { hit: new Float32Array(hits.length), read: new Float32Array(hits.length) };
    if (this.#canvas.clientWidth) this.#draw();
    this.#point(this.#pointer);
  }

  /** A fast model touches most experts between two looks, so the glow shows how often. */
  #kindle(before, now) {
    const hits = now.hits.map((total, index) => total - before.hits[index]); // bytes wrap around
    const misses = now.misses.map((total, index) => total - before.misses[index]);
    const steps = hits.reduce((most, times, index) => Math.max(most, times + misses[index]), 1);
    const fading = 0.5 ** ((now.seconds - before.seconds) / HALF_LIFE_SECONDS);
    const { hit, read } = this.#glow;
    hits.forEach((times, index) => {
      const glow = Math.sqrt((times + misses[index]) / steps);
      const isRead = misses[index] >= times;
      hit[index] = Math.max(hit[index] * fading, isRead ? 0 : glow);
      read[index] = Math.max(read[index] * fading, isRead ? glow : 0);
    });
  }

  #draw() {
    const { counts, isCached } = this.#look;
    const width = Math.round(this.#canvas.clientWidth * devicePixelRatio);
    this.#grid = new Grid(counts, width, devicePixelRatio);
    Object.assign(this.#canvas, { width, height: this.#grid.height });

    const context = this.#canvas.getContext("2d");
    const paint = (state, strengthOf) => {
      context.fillStyle = getComputedStyle(find(`#map-legend .${state}`)).backgroundColor;
      let index = 0;
      counts.forEach((experts, layer) => {
        for (let expert = 0; expert < experts; expert++) {
          const strength = strengthOf(index++);
          if (strength < LEAST_GLOW) continue;
          // Size shows strength in pure colours, but tiny cells have no room for that.
          context.globalAlpha = this.#grid.isRoomy ? 1 : strength;
          context.fillRect(...this.#grid.cell(layer, expert, this.#grid.isRoomy ? strength : 1));
        }
      });
    };
    const { hit, read } = this.#glow;
    paint("absent", (index) => 1 - isCached[index]);
    paint("cached", (index) => isCached[index]);
    paint("hit", (index) => (hit[index] > read[index] ? hit[index] : 0));
    paint("read", (index) => (hit[index] > read[index] ? 0 : read[index]));
  }

  #point(pointer) {
    this.#pointer = pointer;
    if (!this.#look) return;
    const { counts, isCached } = this.#look;
    const [layer, expert] = pointer
      ? this.#grid.at(...pointer.map((n) => n * devicePixelRatio))
      : [];
    const cached = count(sum(isCached));
    const summary = `${counts.length} layers × ${Math.max(0, ...counts)} · ${cached} cached`;
    this.#canvas.ariaLabel = `Map of experts: ${summary}`;
    if (!(expert < counts[layer])) return setText(find("#map-caption"), summary);
    const place = isCached[sum(counts.slice(0, layer)) + expert] ? "cached" : "on disk";
    setText(find("#map-caption"), `layer ${layer}, expert ${expert}: ${place}`);
  }
}

function decode(base64) {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}

function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}
