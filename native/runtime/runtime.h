// Runs a program, a whole step at a time, in the memory that it is given.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "runtime/ops.h"

namespace ouzel {

struct Program {
  std::vector<Op> ops;
  size_t row_width, output_row_width;  // of the arenas, in floats for each row
  size_t vocabulary;
  std::vector<Op> draft_ops = {};  // the MTP head's pass, in the same arenas and pages

  // Bytes for both arenas and the largest scratch of any op. Logits belong to the caller.
  size_t activation_bytes(size_t rows, size_t output_rows) const;
};

// Where the weights lie, and the shape of the pools that will hold them.
struct Storage {
  std::vector<Paths> paths_by_drive;  // the model's own files, and then each mirror's
  std::vector<Extents> tiles;
  size_t ring_tiles;
  std::vector<Expert> experts;
  std::vector<size_t> experts_by_layer;
  std::array<size_t, kPageKinds> page_bytes;
  std::vector<size_t> expert_owners = {};  // see `ExpertCache`
};

class Runtime {
 public:
  // No pool of pages or activations can ever take more than `limit_bytes`. The program, whose
  // vectors can take megabytes, is not copied and must outlive the runtime.
  Runtime(const Kernels& kernels, const Program& program, const Storage& storage,
          size_t limit_bytes, size_t threads);
  ~Runtime();

  // Lets a GPU help with large steps, or with null ends that. A step may then throw its Failure.
  void set_offload(std::shared_ptr<offload::Offload> offload);

  // Sets the size of each pool. It frees at once, and new memory is touched only when used.
  void arrange(size_t activation_bytes, size_t resident_tiles, const std::vector<size_t>& slots);
  void commit_page(size_t kind, size_t page);
  void decommit_page(size_t kind, size_t page);
  std::span<uint8_t> page_memory(size_t kind, size_t page) const;  // the page must be committed

  // Reads the resident part of the trunk now, and with `experts` fills the expert cache too.
  void load(bool experts, Watch& watch);
  // Starts to read all experts, which must have room. Steps may run meanwhile.
  void load_in_background() { experts_.fill_in_background(); }

  // Runs a step, and writes logits [output rows, vocabulary]. If it throws, the KV cache and the
  // recurrent state before each span's position are intact, and the runtime stays usable.
  void run(const std::vector<Span>& spans, float* logits, Watch& watch, Routes routes = {});

  // Like run(), with the MTP head's ops. The whole trunk must be resident.
  void draft(const std::vector<Span>& spans, float* logits, Watch& watch);

  size_t vocabulary() const { return program_.vocabulary; }
  const Work& work() const { return work_; }
  const ThreadPool& threads() const { return threads_; }
  ReadPool& reads() { return reads_; }
  const RowReader& row_reader() const { return row_reader_; }
  uint64_t bytes_read() const { return reads_.bytes_read() + row_reader_.bytes_read(); }
  double waited_seconds() const { return reads_.waited_seconds() + row_reader_.waited_seconds(); }
  const ExpertCache& experts() const { return experts_; }

 private:
  void run(const std::vector<Op>& ops, const std::vector<Span>& spans, float* logits, Watch& watch,
           Routes routes);
  void release_slabs(size_t resident_tiles, const std::vector<size_t>& slots);
  void load_trunk(Watch& watch);
  uint8_t* address(PageKind kind, int64_t page) const;
  void add_span(const Span& span, Step& step) const;
  void lay_out(const std::vector<Span>& spans, Step& step) const;
  std::vector<size_t> tiles_of(const Step& step) const;
  void run_ops(const std::vector<Op>& ops, const Step& step);
  void recovering(const std::function<void()>& work);

  const Kernels& kernels_;
  const Program& program_;
  std::array<size_t, kPageKinds> page_bytes_;
  std::vector<Matrix> tile_shapes_;
  ThreadPool threads_;
  ReadPool reads_;
  RowReader row_reader_;
  Trunk trunk_;
  ExpertCache experts_;
  Work work_;
  Region activations_;
  std::deque<Region> page_pools_;  // by PageKind
  std::shared_ptr<offload::Offload> offload_;
};

}  // namespace ouzel
