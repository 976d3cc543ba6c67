#include "gpu/table_rows.h"

namespace ouzel::gpu {
namespace {

constexpr size_t kPlaneAlignment = 16;
constexpr size_t kReaderBytes = size_t(2) << 20;  // the stacks and buffers of a RowReader

size_t most_reads(TableRows::Room room) {
  return room.rows * (Planes().size() + room.row_bytes / RowReader::kMostBytes);
}

}  // namespace

// A row's planes lie side by side.
void TableRows::Room::fit(Shards table, size_t count) {
  rows = std::max(rows, count);
  for (const Table& shard : table) {
    size_t bytes = 0;
    for (size_t plane_bytes : shard.row_bytes) bytes += round_up(plane_bytes, kPlaneAlignment);
    row_bytes = std::max(row_bytes, bytes);
  }
}

size_t TableRows::Room::ram_bytes() const {
  if (rows == 0) return 0;
  const size_t id_bytes = 2 * sizeof(size_t);  // of the last rows, and of the next
  return rows * (row_bytes + sizeof(Lookup) + id_bytes) +
         most_reads(*this) * sizeof(RowReader::Read) + kReaderBytes;
}

TableRows::TableRows(const Driver& driver, Stream& compute, Mirrors& files, Room room)
    : compute_(compute),
      room_(room),
      lookups_(driver, room.rows * sizeof(Lookup)),
      rows_(driver, room.rows * room.row_bytes + kOverreadBytes),
      reader_(files, room.rows > 0) {
  reads_.reserve(most_reads(room));
}

void TableRows::start(Shards table, std::vector<size_t> ids) {
  const Table& shard = table.front();
  wanted_bytes_ = ids.size() * std::reduce(shard.row_bytes.begin(), shard.row_bytes.end());
  const Extent start = shard.stored.front();
  const bool is_same = start.file == table_start_.file && start.offset == table_start_.offset;
  const size_t common = is_same ? std::ranges::mismatch(ids, ids_).in1 - ids.begin() : 0;
  if (common == ids.size() && !reader_.has_failed()) return;

  ids_.resize(reader_.abandon() ? common : 0);
  reads_.clear();
  for (size_t i = ids_.size(); i < ids.size(); ++i) add(table, ids[i], i);
  reader_.start(reads_);
  table_start_ = start, ids_ = std::move(ids);
}

void TableRows::add(Shards table, size_t id, size_t index) {
  for (; !table.empty() && id >= table.front().rows; table = table.subspan(1)) {
    id -= table.front().rows;
  }
  if (table.empty()) throw std::invalid_argument("a row is outside its table");
  const Table& shard = table.front();
  Places places = {};
  size_t place = index * room_.row_bytes;
  for (size_t plane = 0; plane < shard.stored.size(); ++plane) {
    const auto [file, offset, bytes] = shard.extent(plane, id);
    for (size_t done = 0; done < bytes; done += RowReader::kMostBytes) {
      const Extent piece = {file, offset + done, std::min(RowReader::kMostBytes, bytes - done)};
      reads_.push_back({piece, rows_.here() + place + done});
    }
    places.planes[plane] = rows_.there() + place;
    place += round_up(bytes, kPlaneAlignment);
  }
  lookups_.here<Lookup>()[index] = shard.lookup(id, places);
}

const Lookup* TableRows::wait(Watch& watch) {
  reader_.wait(watch);
  bytes_read_ = reader_.bytes_read();
  compute_.uploaded_bytes += wanted_bytes_;
  return lookups_.there<Lookup>();
}

void TableRows::abandon() {
  reader_.abandon();
  ids_.clear();
}

}  // namespace ouzel::gpu
