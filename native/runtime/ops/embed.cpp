#include "runtime/ops.h"

namespace ouzel {
namespace {

constexpr size_t kRowsInFlight = 32;

Extents row_of(const Embed& op, size_t token) {
  Extents row = op.stored;
  for (size_t plane = 0; plane < row.size(); ++plane) {
    row[plane].bytes = op.table.row_bytes(plane);
    row[plane].offset += op.table.offset(plane, token);
  }
  return row;
}

// Copies a row's codes out of a resident tile, where they are interleaved with other rows'.
WeightRows copy_row(const Tiled& tiled, const Step& step, size_t tile, size_t row, uint8_t* place) {
  const Matrix shape = tiled.shape(tile);
  const Planes planes = step.trunk.take(tile, step.watch);
  shape.type->extract(shape.slice(planes, 0, shape.rows, true), row, place);
  WeightRows copy = shape.slice(planes, row, 1);
  copy.data = place;
  return copy;
}

}  // namespace

size_t Embed::scratch_bytes(size_t rows) const {
  return std::min(rows, kRowsInFlight) * place_bytes(row_of(*this, 0));
}

void Embed::run(const Step& step) const {
  const auto find = [&](size_t token, size_t index) {
    if (token >= table.rows) throw std::invalid_argument("a token is outside the vocabulary");
    const Extents row = row_of(*this, token);
    uint8_t* place = step.scratch + index * place_bytes(row);
    if (tied) {
      const size_t tile = tied->first_tile + token / tied->tile_rows;
      if (step.trunk.is_resident(tile))
        return copy_row(*tied, step, tile, token % tied->tile_rows, place);
    }
    step.reads.submit(row, place, step.ticket);
    WeightRows read = table.slice(locate(row, place), 0, 1);
    read.groups.skipped_rows = (table.groups.skipped_rows + token) % table.groups.rows;
    return read;
  };

  for (size_t first = 0; first < step.rows.size(); first += kRowsInFlight) {
    const size_t count = std::min(kRowsInFlight, step.rows.size() - first);
    WeightRows rows[kRowsInFlight];
    for (size_t i = 0; i < count; ++i) rows[i] = find(step.rows[first + i].token, i);
    step.reads.wait([&] { return step.ticket.is_done(); }, step.watch);
    step.for_each(count, [&](size_t i) { table.decode(rows[i], step.at(out, first + i)); });
  }
}

}  // namespace ouzel
