// Rows of tables that stay on the disk: the embeddings of tokens, and those of n-grams. The host
// reads them into pinned RAM, where a kernel decodes them.
#pragma once

#include "gpu/launcher.h"
#include "store/row_reader.h"

namespace ouzel::gpu {

class Lookups {
 public:
  Lookups(const Driver& driver, Stream& compute, ReadPool& reads, const Tiles& tiles,
          Launcher& launcher, const Program& program);

  static size_t ram_bytes(const Program& program);

  // Call this while the GPU is idle.
  void begin_step() { is_in_use_ = false; }
  void run(const Embed& op, const Frame& frame, Watch& watch);
  void run(const ImageRows& op, const Frame& frame, Watch& watch);
  // Starts to read the rows, which EmbedNgrams waits for.
  void run(const HashNgrams& op, const Frame& frame, Watch& watch);
  void run(const EmbedNgrams& op, const Frame& frame, Watch& watch);
  // Starts to read the rows of a prompt's next chunk. Call it once the step has embedded its own.
  void read_ahead();
  // Cleans up after a failed step, once the pool's reads were abandoned.
  void recover();

  const RowReader& ngram_reader() const { return reader_; }

 private:
  // Rows of a table of n-grams, in the order of their lookups.
  struct Ngrams {
    const HashNgrams* op = nullptr;
    std::vector<size_t> ids;
  };

  // Starts to read them, from the index `first` on.
  void read(const Ngrams& ngrams, size_t first);
  void add_ngram(const HashNgrams& op, size_t id, size_t index);

  Stream& compute_;
  ReadPool& reads_;
  const Tiles& tiles_;
  Launcher& launcher_;
  Ticket ticket_;
  Mapped tokens_, token_rows_, ngrams_, ngram_rows_;
  bool is_in_use_ = false;  // a kernel may be reading the first two
  std::vector<RowReader::Read> ngram_reads_;
  Ngrams current_, upcoming_;
  bool is_reading_ahead_ = false;  // the upcoming ones
  RowReader reader_;
};

}  // namespace ouzel::gpu
