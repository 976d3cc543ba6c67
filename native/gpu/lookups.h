// The ops that fill a step's rows from the host: embeddings of tokens and of n-grams, and images.
#pragma once

#include "gpu/launcher.h"
#include "gpu/table_rows.h"

namespace ouzel::gpu {

class Lookups {
 public:
  Lookups(const Driver& driver, Stream& compute, Mirrors& files, const Tiles& tiles,
          Launcher& launcher, const Program& program);

  static size_t ram_bytes(const Program& program);

  // Call this while the GPU is idle.
  void begin_step() { first_embed_ = nullptr, first_hash_ = nullptr; }
  void run(const Embed& op, const Frame& frame, Watch& watch);
  void run(const ImageRows& op, const Frame& frame, Watch& watch);
  // Starts to read the rows, which EmbedNgrams waits for.
  void run(const HashNgrams& op, const Frame& frame, Watch& watch);
  void run(const EmbedNgrams& op, const Frame& frame, Watch& watch);
  // Starts to read the rows of tokens that are likely to follow the step's last one. There is room
  // for one table of each kind, so call it once the step has embedded its own.
  void read_ahead(std::span<const int32_t> tokens);
  // Cleans up after a failed step.
  void recover();

  uint64_t bytes_read() const;
  double waited_seconds() const;

 private:
  bool is_on_gpu(const Embed& op) const;
  const Lookup* find_on_gpu(const Embed& op, std::span<const size_t> tokens);

  Stream& compute_;
  const Tiles& tiles_;
  Launcher& launcher_;
  Mapped tied_lookups_;
  TableRows token_rows_, ngram_rows_;
  // The step's first op of each kind. Only their tables are read ahead.
  const Embed* first_embed_ = nullptr;
  const HashNgrams* first_hash_ = nullptr;
  std::vector<int32_t> last_tokens_;  // the state of first_hash_ after the last row
  size_t ngram_count_ = 0;            // of the last HashNgrams
};

}  // namespace ouzel::gpu
