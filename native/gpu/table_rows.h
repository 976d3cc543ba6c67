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

  // Starts to read these rows in place of the last ones, which no kernel may be using. If those
  // begin with these, nothing is read again. So to read ahead is only to call this early.
  void start(Shards table, std::vector<size_t> ids);
  // Returns the rows' lookups, for a kernel, once all have arrived.
  const Lookup* wait(Watch& watch);
  void abandon();

  size_t most_rows() const { return most_rows_; }
  const RowReader& reader() const { return reader_; }

 private:
  void add(Shards table, size_t id, size_t index, size_t& place);

  Stream& compute_;
  const size_t most_rows_;
  Mapped lookups_, rows_;
  Extent first_plane_ = {};  // by which the table is known
  std::vector<size_t> ids_;
  std::vector<RowReader::Read> reads_;
  RowReader reader_;
};

}  // namespace ouzel::gpu
