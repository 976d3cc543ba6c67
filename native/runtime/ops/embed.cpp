// The ops that look rows up in tables on the disk: by token, and by the hash of an n-gram.
#include <cstring>
#include <stdexcept>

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

// How HashNgrams divides its result. A place holds a shard's number, and then one row's planes.
class NgramPlaces {
 public:
  NgramPlaces(const HashNgrams& op, const Step& step)
      : heads_(op.by.heads()), count_(step.rows.size() * heads_) {
    Scratch memory(step.at<uint8_t>(op.out, 0));
    reads = memory.take<RowReader::Read>(count_ * Planes().size());
    place_bytes_ = op.out.width / heads_ * sizeof(float) - Planes().size() * sizeof(*reads);
    places_ = memory.take<uint8_t>(count_ * place_bytes_, sizeof(uint32_t));
  }

  // Lists the reads of a table's row.
  void add(const std::vector<Shard>& table, uint64_t id, size_t row, size_t head) {
    uint32_t shard = 0;
    while (id >= table.at(shard).rows.rows) id -= table[shard++].rows.rows;
    const auto& [matrix, stored] = table[shard];
    const Origin origin = {shard, uint32_t((matrix.groups.skipped_rows + id) % matrix.groups.rows)};
    uint8_t *start = place(row, head), *out = start + sizeof origin;
    std::memcpy(start, &origin, sizeof origin);
    for (size_t plane = 0; plane < stored.size(); out += matrix.row_bytes(plane++)) {
      const uint64_t offset = stored[plane].offset + matrix.offset(plane, id);
      reads[read_count++] = {{stored[plane].file, offset, matrix.row_bytes(plane)}, out};
    }
    if (out + kOverreadBytes > start + place_bytes_) {
      throw std::invalid_argument("an n-gram's row is larger than its place");
    }
  }

  void decode(const std::vector<Shard>& table, size_t row, size_t head, float* out) const {
    Origin origin;
    std::memcpy(&origin, place(row, head), sizeof origin);
    const auto& [matrix, stored] = table[origin.shard];
    Planes planes = {place(row, head) + sizeof origin};
    for (size_t i = 1; i < stored.size(); ++i) planes[i] = planes[i - 1] + matrix.row_bytes(i - 1);
    WeightRows read = matrix.slice(planes, 0, 1);
    read.groups.skipped_rows = origin.skipped_rows;
    matrix.decode(read, out);
  }

  RowReader::Read* reads;
  size_t read_count = 0;

 private:
  // What a place starts with.
  struct Origin {
    uint32_t shard, skipped_rows;
  };

  uint8_t* place(size_t row, size_t head) const {
    return places_ + (row * heads_ + head) * place_bytes_;
  }

  size_t heads_, count_, place_bytes_;
  uint8_t* places_;
};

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
  ImageRows{out}.run(step);
}

// The state is the tokens before the next one, the latest first.
void HashNgrams::run(const Step& step) const {
  const size_t kept = by.earlier_tokens();
  NgramPlaces places(*this, step);
  for (const Step::RecurrentRun& run : step.recurrent_runs) {
    int32_t earlier[kMaxNgram];
    std::fill_n(earlier, kept, by.boundary);
    if (run.position > 0) std::memcpy(earlier, run.before + state_offset, kept * sizeof(int32_t));
    for (size_t row = run.first_row; row < run.first_row + run.rows; ++row) {
      by.pick_rows(step.rows[row].token, earlier,
                   [&](size_t head, uint64_t id) { places.add(table, id, row, head); });
    }
    std::memcpy(run.after + state_offset, earlier, kept * sizeof(int32_t));
  }
  step.row_reader.wait(step.watch);  // for an earlier table's rows, if they are still to be used
  step.row_reader.start({places.reads, places.read_count});
}

void EmbedNgrams::run(const Step& step) const {
  step.row_reader.wait(step.watch);
  const NgramPlaces places(hashed, step);
  const size_t heads = hashed.by.heads();
  step.for_each_row(out, [&](size_t row) {
    for (size_t head = 0; head < heads; ++head) {
      places.decode(hashed.table, row, head, step.at(out, row) + head * (out.width / heads));
    }
  });
}

}  // namespace ouzel
