// Latent attention. A job holds a few rows of one span, and a task is one partition of a row's
// entries, for some of its heads. A launch stages each entry once, whichever rows see it.
#include "runtime/ops/latent.h"

#include "offload/ops.h"

namespace ouzel::offload {
namespace {

constexpr uint32_t kUnstaged = UINT32_MAX;
constexpr size_t kMostJobRows = 256;
constexpr double kNeverClaimed = kInfinity;  // the CPU can redo only a whole row

// The shape of an op's buffers in a lane.
struct Sizes {
  explicit Sizes(const AttendLatent& op)
      : size(op.sources[0].out.width),
        heads(op.queries.width / size),
        key_size(round_up(size, kEntryUnit)),
        value_size(round_up(op.out.width / heads, kEntryUnit)) {}

  size_t row_bytes(size_t partitions) const {
    const size_t partial_bytes = value_size * sizeof(float) + sizeof(Softmax);
    return heads * (key_size * sizeof(float) + partitions * partial_bytes) + 3 * Lane::kPadding;
  }

  size_t size, heads, key_size, value_size;
};

struct Row {
  size_t index;  // in the step
  LatentRow entries;
  float *queries, *sums;  // [heads][key_size], and [partitions][heads][value_size]
  Softmax* softmaxes;     // [partitions][heads]
  bool is_declined = false;
};

// One launch: the entries that it has staged, and its tasks.
class EntryLaunch {
 public:
  EntryLaunch(const AttendLatent& op, const Step& step, const Sizes& sizes, Lane& lane, size_t end)
      : op_(op),
        step_(step),
        sizes_(sizes),
        lane_(lane),
        most_entries_(lane.room() * 3 / 4 / (sizes.key_size * sizeof(float))),
        entries_(lane.memory.take<float>(most_entries_ * sizes.key_size)),
        places_(op.sources.size(), std::vector<uint32_t>(end, kUnstaged)) {}

  bool is_empty() const { return tasks_.empty(); }

  // Says whether there was room for a row's partition.
  bool add(Row& row, size_t partition) {
    const RowRange range = row.entries.partition(partition);
    const size_t tasks = tasks_.size() + ceil_div(sizes_.heads, kTaskQueries);
    size_t unstaged = 0;
    for_each_place(row, range, [&](uint32_t& place, Source) { unstaged += place == kUnstaged; });
    const size_t bytes = range.count * sizeof(uint32_t) + tasks * Lane::kTaskBytes<AttentionTask>;
    if (sources_.size() + unstaged > most_entries_ || bytes > lane_.room()) return false;

    uint32_t *indices = lane_.memory.take<uint32_t>(range.count), *next = indices;
    for_each_place(row, range, [&](uint32_t& place, Source source) {
      if (place == kUnstaged) place = uint32_t(sources_.size()), sources_.push_back(source);
      *next++ = place;
    });
    add_tasks(row, partition, lane_.upload(indices, range.count * sizeof(uint32_t)), range.count);
    return true;
  }

  void launch() {
    step_.for_each(sources_.size(), [&](size_t i) {
      sources_[i].visible->read(sources_[i].index, entries_ + i * sizes_.key_size);
    });
    lane_.upload(entries_, sources_.size() * sizes_.key_size * sizeof(float));
    lane_.launch(step_, kAttendLatent, tasks_);
  }

  void finish() {
    std::vector<char> is_declined(tasks_.size());
    lane_.finish(step_, kNeverClaimed, [&](size_t task) { is_declined[task] = true; });
    for (size_t i = 0; i < tasks_.size(); ++i) rows_[i]->is_declined |= is_declined[i];
  }

 private:
  struct Source {
    const Visible* visible;
    size_t index;
  };

  // Calls body(the place among the staged entries, the source) for some of a row's entries.
  void for_each_place(const Row& row, RowRange range, const auto& body) {
    size_t before = 0;
    for (size_t i = 0; i < places_.size(); before += row.entries.visible[i++].count()) {
      const Visible& visible = row.entries.visible[i];
      const size_t end = std::min(range.first + range.count, before + visible.count());
      for (size_t at = std::max(range.first, before); at < end; ++at) {
        body(places_[i][visible.position(at - before)], Source{&visible, at - before});
      }
    }
  }

  void add_tasks(Row& row, size_t partition, uint64_t indices, size_t entries) {
    for (size_t head = 0; head < sizes_.heads; head += kTaskQueries) {
      const size_t index = partition * sizes_.heads + head;
      AttentionTask& task = tasks_.emplace_back();
      task.queries = lane_.mirrored(row.queries + head * sizes_.key_size);
      task.cache = lane_.mirrored(entries_), task.indices = indices;
      task.softmaxes = lane_.shared(row.softmaxes + index);
      task.sums = lane_.mirrored(row.sums + index * sizes_.value_size);
      task.out = lane_.shared(row.sums + index * sizes_.value_size);
      task.count = uint32_t(std::min<size_t>(kTaskQueries, sizes_.heads - head));
      task.key_size = uint32_t(sizes_.key_size), task.value_size = uint32_t(sizes_.value_size);
      task.end = uint32_t(entries), task.is_fresh = true, task.scale = op_.scale;
      rows_.push_back(&row);
    }
  }

  const AttendLatent& op_;
  const Step& step_;
  const Sizes& sizes_;
  Lane& lane_;
  size_t most_entries_;
  float* entries_;
  std::vector<std::vector<uint32_t>> places_;  // [source][position]
  std::vector<Source> sources_;                // of each staged entry
  std::vector<AttentionTask> tasks_;
  std::vector<Row*> rows_;  // of each task
};

class LatentJobs {
 public:
  LatentJobs(const AttendLatent& op, const Step& step, std::vector<size_t> rows)
      : op_(op), step_(step), sizes_(op), rows_(std::move(rows)) {}

  Job run(Lane& lane) {
    while (next_ < rows_.size()) {
      lane.clear();
      std::vector<Row> rows = stage_rows(lane);
      const Scratch before_entries = lane.memory;
      const size_t end = step_.rows[rows.back().index].position + 1;
      // Neighbouring rows see much the same entries in the same partition.
      for (size_t next = 0; next < kMostPartitions * rows.size(); lane.memory = before_entries) {
        EntryLaunch launch(op_, step_, sizes_, lane, end);
        for (; next < kMostPartitions * rows.size(); ++next) {
          Row& row = rows[next % rows.size()];
          const size_t partition = next / rows.size();
          if (row.is_declined || partition >= row.entries.partitions) continue;
          if (launch.add(row, partition)) continue;
          if (!launch.is_empty()) break;
          row.is_declined = true;
        }
        launch.launch();
        co_await kOtherLane;
        launch.finish();
      }
      merge(rows);
    }
  }

  void check_one_row() const {
    const size_t row = rows_[step_.offload->random_below(rows_.size())];
    const float* out = step_.at(op_.out, row);
    const std::vector<float> given(out, out + op_.out.width);
    attend_row(op_, step_, row);
    Offload::compare(given.data(), out, given.size(), "latent attention");
  }

 private:
  // They take half of the lane at most.
  std::vector<Row> stage_rows(Lane& lane) {
    std::vector<Row> rows;
    const size_t span = step_.rows[rows_[next_]].span, heads = sizes_.heads;
    const size_t most = std::min(kMostJobRows, ceil_div(rows_.size(), kLanes));
    for (; next_ < rows_.size() && rows.size() < most; ++next_) {
      LatentRow entries(op_, step_, rows_[next_]);
      const size_t partials = entries.partitions * heads;
      const size_t bytes = lane.memory.used_bytes() + sizes_.row_bytes(entries.partitions);
      if (step_.rows[rows_[next_]].span != span || bytes > lane.capacity() / 2) break;
      rows.push_back({rows_[next_], std::move(entries),
                      lane.memory.take<float>(heads * sizes_.key_size),
                      lane.memory.take<float>(partials * sizes_.value_size),
                      lane.memory.take<Softmax>(partials)});
      lane.upload(rows.back().queries, heads * sizes_.key_size * sizeof(float));
    }
    step_.for_each(rows.size() * heads, [&](size_t turn) {
      const Row& row = rows[turn / heads];
      const float* from = step_.at(op_.queries, row.index) + turn % heads * sizes_.size;
      float* to = row.queries + turn % heads * sizes_.key_size;
      std::fill(std::copy_n(from, sizes_.size, to), to + sizes_.key_size, 0.f);
    });
    return rows;
  }

  void merge(const std::vector<Row>& rows) const {
    step_.for_each(rows.size() * sizes_.heads, [&](size_t turn) {
      const Row& row = rows[turn / sizes_.heads];
      if (row.is_declined) return;
      HeadPartial parts[kMostPartitions];
      for (size_t i = 0; i < row.entries.partitions; ++i) {
        const size_t index = i * sizes_.heads + turn % sizes_.heads;
        const Softmax& softmax = row.softmaxes[index];
        parts[i] = {softmax.reference, softmax.totals[0], row.sums + index * sizes_.value_size};
      }
      merge_head(op_, step_, row.index, turn % sizes_.heads, {parts, row.entries.partitions});
    });
    for (const Row& row : rows) {
      if (row.is_declined) attend_row(op_, step_, row.index);
    }
  }

  const AttendLatent& op_;
  const Step& step_;
  Sizes sizes_;
  std::vector<size_t> rows_;
  size_t next_ = 0;
};

}  // namespace

std::vector<bool> attend_latent(const AttendLatent& op, const Step& step) {
  std::vector<bool> is_taken(step.sequences.size());
  const Sizes sizes(op);
  if (!step.offload || sizes.row_bytes(kMostPartitions) > step.offload->lane_bytes() / 2) {
    return is_taken;
  }
  std::vector<size_t> taken_rows;
  double entries = 0;
  for (size_t span = 0, first = 0; span < is_taken.size(); ++span) {
    const size_t rows = step.sequences[span].end - step.sequences[span].position;
    is_taken[span] = rows > 0 && step.offload->repays_copy(rows * sizes.heads);
    if (is_taken[span]) entries += double(rows * LatentRow(op, step, first + rows / 2).count);
    for (size_t i = 0; is_taken[span] && i < rows; ++i) taken_rows.push_back(first + i);
    first += rows;
  }
  const double multiplications =
      entries * double(sizes.heads * (sizes.key_size + sizes.value_size));
  if (taken_rows.empty() || !step.offload->repays_launch(multiplications)) {
    return std::vector<bool>(is_taken.size());
  }
  LatentJobs jobs(op, step, std::move(taken_rows));
  step.offload->run([&](Lane& lane) { return jobs.run(lane); });
  jobs.check_one_row();
  return is_taken;
}

}  // namespace ouzel::offload
