// Rows of a table on the disk, which the host reads into pinned RAM for a kernel to decode.
#pragma once

#include "gpu/memory.h"
#include "gpu/program.h"
#include "gpu/streams.h"
#include "store/row_reader.h"

namespace ouzel::gpu {

class TableRows {
 public:
  using Shards = std::span<const Table>;

  // The most that is held at once.
  struct Room {
    size_t rows = 0, row_bytes = 0;

    void fit(Shards table, size_t count);
    size_t ram_bytes() const;
  };

  TableRows(const Driver& driver, Stream& compute, Mirrors& files, Room room);

  // Starts to read these rows in place of the last ones, which no kernel may be using. Rows that
  // both lists begin with are not read again, so to read ahead is only to call this early.
  void start(Shards table, std::vector<size_t> ids);
  // Returns the rows' lookups, for a kernel, once all have arrived.
  const Lookup* wait(Watch& watch);
  void abandon();

  size_t most_rows() const { return room_.rows; }
  // As of the last wait(), so that reads between two steps count with the step that they are for.
  uint64_t bytes_read() const { return bytes_read_; }
  double waited_seconds() const { return reader_.waited_seconds(); }

 private:
  void add(Shards table, size_t id, size_t index);

  Stream& compute_;
  const Room room_;
  Mapped lookups_, rows_;
  Extent table_start_ = {};  // tells tables apart, as two ops may have the same one
  std::vector<size_t> ids_;  // of the rows that are held, or being read
  size_t wanted_bytes_ = 0;  // of the rows that start() was last given
  std::atomic<uint64_t> bytes_read_ = 0;
  std::vector<RowReader::Read> reads_;
  RowReader reader_;
};

}  // namespace ouzel::gpu
