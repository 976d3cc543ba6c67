// Where each expert lies on the map, in device pixels.
//
// A layer is a band. If its experts would be too narrow in one row, it folds into several.

const LEAST_CELL = 2.5; // CSS pixels, as are the next two
const LARGEST_CELL = 14;
const WANTED_HEIGHT = 420;

export class Grid {
  constructor(counts, width, scale) {
    const most = Math.max(1, ...counts);
    let rows = 1;
    while (rows < most && width / Math.ceil(most / rows) < LEAST_CELL * scale) rows *= 2;
    this.columns = Math.ceil(most / rows);
    this.cellWidth = width / this.columns;

    const roomy = Math.min(LARGEST_CELL * scale, (WANTED_HEIGHT * scale) / counts.length / rows);
    const tallest = this.cellWidth < 6 * scale ? roomy : Math.min(roomy, this.cellWidth);
    this.cellHeight = Math.round(Math.max(2 * scale, tallest));
    this.gap = this.cellWidth >= 6 * scale ? Math.round(1.5 * scale) : 0;
    this.rowGap = rows > 1 ? 0 : Math.round(1.5 * scale);
    this.bandHeight = rows * this.cellHeight + (rows > 1 ? Math.round(2 * scale) : 0);
    this.height = counts.length * this.bandHeight;
  }

  /** [x, y, width, height], on whole pixels so that edges stay sharp. */
  cell(layer, expert) {
    const column = expert % this.columns;
    const x = Math.round(column * this.cellWidth);
    const y = layer * this.bandHeight + Math.floor(expert / this.columns) * this.cellHeight;
    const width = Math.round((column + 1) * this.cellWidth) - x;
    return [x, y, width - this.gap, this.cellHeight - this.rowGap];
  }

  /** [layer, expert], which may be past the last of either. */
  at(x, y) {
    const row = Math.floor((y % this.bandHeight) / this.cellHeight);
    return [Math.floor(y / this.bandHeight), row * this.columns + Math.floor(x / this.cellWidth)];
  }
}
