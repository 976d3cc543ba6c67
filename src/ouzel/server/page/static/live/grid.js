// Where each expert lies on the map, in device pixels.
//
// A layer is a band. If its experts would be too narrow in one row, it folds into several.

// In CSS pixels.
const LEAST_CELL = 2.5;
const ROOMY_CELL = 6;
const LARGEST_CELL = 14;
const WANTED_HEIGHT = 420;

export class Grid {
  constructor(counts, width, scale) {
    const most = Math.max(1, ...counts);
    let rows = 1;
    while (rows < most && width / Math.ceil(most / rows) < LEAST_CELL * scale) rows *= 2;
    this.columns = Math.ceil(most / rows);
    this.cellWidth = width / this.columns;
    this.isRoomy = this.cellWidth >= ROOMY_CELL * scale;

    const wanted = Math.min(LARGEST_CELL * scale, (WANTED_HEIGHT * scale) / counts.length / rows);
    const tallest = this.isRoomy ? Math.min(wanted, this.cellWidth) : wanted;
    this.cellHeight = Math.round(Math.max(2 * scale, tallest));
    this.gap = this.isRoomy ? Math.round(1.5 * scale) : 0;
    this.rowGap = rows > 1 ? 0 : Math.round(1.5 * scale);
    this.bandHeight = rows * this.cellHeight + (rows > 1 ? Math.round(2 * scale) : 0);
    this.height = counts.length * this.bandHeight;
  }

  /** [x, y, width, height] at a size from 0 to 1, on whole pixels so that edges stay sharp. */
  cell(layer, expert, size) {
    const column = expert % this.columns;
    const x = Math.round(column * this.cellWidth);
    const y = layer * this.bandHeight + Math.floor(expert / this.columns) * this.cellHeight;
    const width = Math.round((column + 1) * this.cellWidth) - x - this.gap;
    const height = this.cellHeight - this.rowGap;
    const inset = Math.floor(((1 - size) * Math.min(width, height)) / 2);
    return [x + inset, y + inset, width - 2 * inset, height - 2 * inset];
  }

  /** [layer, expert], which may be past the last of either. */
  at(x, y) {
    const row = Math.floor((y % this.bandHeight) / this.cellHeight);
    return [Math.floor(y / this.bandHeight), row * this.columns + Math.floor(x / this.cellWidth)];
  }
}
