// Attention over the paged KV cache. A job holds some pieces: runs of one span's queries that share
// a key head. Each launch takes them through the next few pages, and the CPU divides in the end.
#include "offload/ops.h"

namespace ouzel::offload {
namespace {

constexpr size_t kMostPieceQueries = 4096;
constexpr size_t kMostLaunchPages = 64;  // which keeps a launch short on a small GPU

// The order of WideSum.
float add_up(Softmax softmax) {
  for (size_t half = std::size(softmax.totals) / 2; half > 0; half /= 2) {
    for (size_t i = 0; i < half; ++i) softmax.totals[i] += softmax.totals[i + half];
  }
  return softmax.totals[0];
}

struct Piece {
  size_t head;
  RowRange queries;  // as Attending numbers them
  // Once it is in a lane:
  float *staged = nullptr, *sums = nullptr;
  Softmax* softmaxes = nullptr;
  uint8_t* pages = nullptr;
  size_t next_position = 0;
};

// The queries of one task, through all of a job's launches.
struct Run {
  const Piece* piece;
  RowRange queries;
  bool is_on_cpu = false;
};

class AttentionJobs {
 public:
  explicit AttentionJobs(const Attending& work)
      : work_(work),
        step_(work.step),
        size_(round_up(work.op.head_size, kPagePositions)),
        query_bytes_(2 * size_ * sizeof(float) + sizeof(Softmax) + 8),
        launch_pages_(std::min(kMostLaunchPages, lane_bytes() / 4 / work.head_bytes())) {
    static_assert(Lane::kTaskBytes<AttentionTask> <= 8 * kTaskQueries);
  }

  // Says whether it takes the span's rows.
  bool add_span(RowRange rows) {
    const size_t count = rows.count * work_.group, first = rows.first * work_.group;
    const size_t most = std::min(kMostPieceQueries, lane_bytes() / 2 / query_bytes_);
    if (launch_pages_ == 0 || most == 0 || !step_.offload->repays_copy(count)) return false;
    const size_t middle = first + count / 2, seen = end_of(middle) - start_of(middle);
    multiplications_ += 2. * double(work_.heads * count * size_) * double(seen);
    const size_t length = round_up(ceil_div(count, ceil_div(count, most)), kTaskQueries);
    for (size_t head = 0; head < work_.heads; ++head) {
      for (size_t at = 0; at < count; at += std::min(length, most)) {
        pieces_.push_back({head, {first + at, std::min({length, most, count - at})}});
      }
    }
    return true;
  }

  bool is_worthwhile() const {
    return !pieces_.empty() && step_.offload->repays_launch(multiplications_);
  }

  Job run(Lane& lane) {
    while (next_ < pieces_.size()) {
      lane.clear();
      const std::span<Piece> pieces = take_pieces(lane);
      std::vector<Run> runs = stage_queries(lane, pieces);
      const Scratch before_tasks = lane.memory;
      for (std::vector<Run*> launched; launch(lane, pieces, runs, launched); launched.clear()) {
        co_await kOtherLane;
        const size_t query = pieces[0].queries.first, seen = end_of(query) - start_of(query);
        lane.finish(step_, 2. * kTaskQueries * double(size_ * std::max<size_t>(seen, 256)),
                    [&](size_t task) { run_on_cpu(*launched[task]); });
        lane.memory = before_tasks;
      }
      step_.for_each(runs.size(), [&](size_t i) { divide(runs[i]); });
      for (const Run& run : runs) {
        if (!run.is_on_cpu && step_.offload->random_below(++gpu_runs_) == 0) sample_ = run;
      }
    }
  }

  // Never one of the CPU's, whose NaNs depend on which queries it computed together.
  void check_one_query() const {
    if (gpu_runs_ == 0) return;
    const Piece& piece = *sample_.piece;
    const size_t index = sample_.queries.first + step_.offload->random_below(sample_.queries.count);
    float* out = work_.query(piece.head, index).out;
    const std::vector<float> given(out, out + work_.op.head_size);
    work_.attend(piece.head, {index, 1});
    Offload::compare(given.data(), out, given.size(), "attention");
  }

 private:
  size_t lane_bytes() const { return step_.offload->lane_bytes(); }

  // The positions that a query sees, from the start of a page.
  size_t end_of(size_t query) const { return step_.rows[query / work_.group].position + 1; }
  size_t start_of(size_t query) const {
    const size_t end = end_of(query), start = end - std::min(end, work_.op.window.value_or(end));
    return start - start % kPagePositions;
  }
  size_t end_of(RowRange queries) const { return end_of(queries.first + queries.count - 1); }

  size_t staged_pages(const Piece& piece) const {
    const size_t positions = end_of(piece.queries) - start_of(piece.queries.first);
    return std::min(launch_pages_, ceil_div(positions, kPagePositions));
  }

  std::span<Piece> take_pieces(Lane& lane) {
    const size_t first = next_;
    const size_t end = std::min(pieces_.size(), first + ceil_div(pieces_.size(), kLanes));
    for (size_t bytes = 0; next_ < end; ++next_) {
      Piece& piece = pieces_[next_];
      const size_t count = piece.queries.count,
                   cache_bytes = staged_pages(piece) * work_.head_bytes();
      bytes += count * query_bytes_ + cache_bytes + 8 * Lane::kPadding;
      if (bytes > lane.capacity() && next_ > first) break;
      piece.staged = lane.memory.take<float>(count * size_);
      piece.pages = lane.memory.take<uint8_t>(cache_bytes);
      piece.sums = lane.memory.take<float>(count * size_);
      piece.softmaxes = lane.memory.take<Softmax>(count);
      piece.next_position = start_of(piece.queries.first);
    }
    return std::span(pieces_).subspan(first, next_ - first);
  }

  // The later queries come first: they take the longest.
  std::vector<Run> stage_queries(Lane& lane, std::span<const Piece> pieces) const {
    std::vector<Run> runs;
    for (const Piece& piece : pieces) {
      const auto [first, count] = piece.queries;
      for (size_t at = round_up(count, kTaskQueries); at > 0;) {
        at -= kTaskQueries;
        runs.push_back({&piece, {first + at, std::min<size_t>(kTaskQueries, count - at)}});
      }
      lane.upload(piece.staged, count * size_ * sizeof(float));
    }
    step_.for_each(runs.size(), [&](size_t index) {
      const auto& [piece, queries, is_on_cpu] = runs[index];
      for (size_t i = queries.first; i < queries.first + queries.count; ++i) {
        float* to = piece->staged + (i - piece->queries.first) * size_;
        const float* from = work_.query(piece->head, i).values;
        std::fill(std::copy_n(from, work_.op.head_size, to), to + size_, 0.f);
      }
    });
    return runs;
  }

  // Says whether any piece had pages left. `launched` gets the run of each task.
  bool launch(Lane& lane, std::span<Piece> pieces, std::span<Run> runs,
              std::vector<Run*>& launched) const {
    std::vector<AttentionTask> tasks;
    bool has_pages = false;
    auto run = runs.begin();
    for (Piece& piece : pieces) {
      const size_t first = piece.next_position;
      const size_t end = std::min(first + launch_pages_ * kPagePositions, end_of(piece.queries));
      for (; run != runs.end() && run->piece == &piece; ++run) {
        const size_t own_first = std::max(first, start_of(run->queries.first));
        const size_t own_end = std::min(end, end_of(run->queries));
        if (run->is_on_cpu || own_first >= own_end) continue;
        tasks.push_back(task_for(lane, *run, own_first, own_end));
        launched.push_back(&*run);
      }
      if (first >= end) continue;
      stage_pages(lane, piece, end);
      piece.next_position = end, has_pages = true;
    }
    if (has_pages) lane.launch(step_, kAttend, tasks);
    return has_pages;
  }

  void stage_pages(Lane& lane, const Piece& piece, size_t end) const {
    const HeadPages head = work_.pages(piece.queries.first / work_.group, piece.head);
    const size_t first = piece.next_position / kPagePositions, bytes = work_.head_bytes();
    const size_t count = ceil_div(end, kPagePositions) - first;
    for (size_t i = 0; i < count; ++i) {
      lane.copy(piece.pages + i * bytes, head.pages[first + i] + head.offset, bytes);
    }
    lane.upload(piece.pages, count * bytes);
  }

  AttentionTask task_for(const Lane& lane, const Run& run, size_t first, size_t end) const {
    const Piece& piece = *run.piece;
    const size_t query = run.queries.first, index = query - piece.queries.first;
    const size_t page = (first - piece.next_position) / kPagePositions;
    const float* sums = piece.sums + index * size_;
    return {
        .queries = lane.mirrored(piece.staged + index * size_),
        .cache = lane.mirrored(piece.pages + page * work_.head_bytes()),
        .indices = 0,
        .softmaxes = lane.shared(piece.softmaxes + index),
        .sums = lane.mirrored(sums),
        .out = end == end_of(run.queries) ? lane.shared(sums) : lane.mirrored(sums),
        .count = uint32_t(run.queries.count),
        .key_size = uint32_t(size_),
        .value_size = uint32_t(size_),
        .first = uint32_t(first),
        .end = uint32_t(end),
        .is_fresh = first == start_of(query),
        .has_halves = !work_.op.float32_kv,
        .position = uint32_t(end_of(query) - 1),
        .skipped = uint32_t(query % work_.group),
        .group = uint32_t(work_.group),
        .window = uint32_t(std::min<size_t>(work_.op.window.value_or(UINT32_MAX), UINT32_MAX)),
        .scale = work_.op.scale,
    };
  }

  // From the first page on, whatever the GPU has done so far.
  void run_on_cpu(Run& run) const {
    if (std::exchange(run.is_on_cpu, true)) return;
    const size_t end = run.queries.first + run.queries.count;
    for (size_t first = run.queries.first; first < end; first += kTaskQueries / 2) {
      work_.attend(run.piece->head, {first, std::min<size_t>(kTaskQueries / 2, end - first)});
    }
  }

  // The end of Attention::attend.
  void divide(const Run& run) const {
    if (run.is_on_cpu) return;
    const Piece& piece = *run.piece;
    for (size_t i = run.queries.first; i < run.queries.first + run.queries.count; ++i) {
      const Query query = work_.query(piece.head, i);
      const Softmax& softmax = piece.softmaxes[i - piece.queries.first];
      const float* sums = piece.sums + (i - piece.queries.first) * size_;
      float sunk = query.sink - softmax.reference;
      step_.kernels.exponentiate(&sunk, 1, &sunk);
      const float inverse = 1 / (add_up(softmax) + sunk);
      std::transform(sums, sums + work_.op.head_size, query.out,
                     [inverse](float sum) { return sum * inverse; });
    }
  }

  const Attending& work_;
  const Step& step_;
  size_t size_;         // of a head, padded
  size_t query_bytes_;  // of staging memory, with its share of a task
  size_t launch_pages_;
  std::vector<Piece> pieces_;
  double multiplications_ = 0;
  size_t next_ = 0, gpu_runs_ = 0;
  Run sample_ = {};  // any of the GPU's runs, with equal odds
};

}  // namespace

std::vector<bool> attend(const Attending& work) {
  const Step& step = work.step;
  std::vector<bool> is_taken(step.sequences.size());
  if (!step.offload || work.op.relative) return is_taken;
  AttentionJobs jobs(work);
  for (size_t span = 0, row = 0; span < is_taken.size(); ++span) {
    const size_t rows = step.sequences[span].end - step.sequences[span].position;
    size_t dense = 0;
    while (dense < rows && !work.selects(row + dense)) ++dense;
    for (size_t i = 0; work.op.window && i < dense; ++i) {
      if (positions_ahead(step, row + i)) dense = 0;  // the GPU's attention is causal
    }
    is_taken[span] = dense > 0 && jobs.add_span({row, dense});
    row += rows;
  }
  if (!jobs.is_worthwhile()) return std::vector<bool>(is_taken.size());
  step.offload->run([&](Lane& lane) { return jobs.run(lane); });
  jobs.check_one_query();
  return is_taken;
}

}  // namespace ouzel::offload
