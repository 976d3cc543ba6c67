#include "runtime/ops.h"

namespace ouzel {
namespace {

constexpr size_t kRowsInFlight = 32;

}  // namespace

size_t Embed::scratch_bytes(size_t rows) const {
  return std::min(rows, kRowsInFlight) * place_bytes(table.row_bytes());
}

void Embed::run(const Step& step) const {
  const size_t row_bytes = table.row_bytes();
  Ticket& ticket = step.ticket;
  const auto find = [&](size_t token, uint8_t* place) {
    if (token >= table.rows) throw std::invalid_argument("a token is outside the vocabulary");
    if (tied) {
      const size_t tile = tied->first_tile + token / tied->tile_rows;
      if (step.trunk.is_resident(tile)) {
        return step.trunk.take(tile, step.watch) + token % tied->tile_rows * row_bytes;
      }
    }
    return step.reads.submit({stored.file, stored.offset + token * row_bytes, row_bytes}, place,
                             ticket);
  };

  for (size_t first = 0; first < step.rows.size(); first += kRowsInFlight) {
    const size_t count = std::min(kRowsInFlight, step.rows.size() - first);
    const uint8_t* rows[kRowsInFlight];
    for (size_t i = 0; i < count; ++i) {
      rows[i] = find(step.rows[first + i].token, step.scratch + i * place_bytes(row_bytes));
    }
    step.reads.wait([&] { return ticket.is_done(); }, step.watch);
    step.for_each(count, [&](size_t i) {
      table.type->decode(rows[i], table.columns, step.at(out, first + i));
    });
  }
}

}  // namespace ouzel
