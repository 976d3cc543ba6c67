#include "gpu/runtime.h"

#include <utility>

namespace ouzel::gpu {
namespace {

// Of a graph that needs no host. The GPU starts on the first while the next are launched.
constexpr size_t kGraphSegments = 8;

// The experts that a segment starts with, unless they have no rows.
const Experts* experts_of(const GraphSegment& segment, const Frame& frame) {
  const Experts* experts = std::get_if<Experts>(&segment.start);
  return experts && frame.counts[experts->rows] > 0 ? experts : nullptr;
}

const Experts* next_experts(const Pass& pass, size_t segment) {
  while (++segment < pass.size()) {
    if (const auto* experts = std::get_if<Experts>(&pass[segment].start)) return experts;
  }
  return nullptr;
}

bool is_last_to_embed(const Pass& pass, size_t segment) {
  const auto embeds = [](const GraphSegment& one) {
    return std::holds_alternative<Embed>(one.start) ||
           std::holds_alternative<EmbedNgrams>(one.start);
  };
  return embeds(pass[segment]) && std::none_of(pass.begin() + segment + 1, pass.end(), embeds);
}

}  // namespace

Runtime::Runtime(const Driver& driver, const Program& program, const Storage& storage,
                 const std::vector<std::string>& images, std::span<const float> constants,
                 size_t limit_bytes, const Kernels& kernels, size_t threads)
    : program_(program),
      streams_(driver),
      reads_(storage.paths_by_drive),
      tiles_(driver, streams_, reads_, storage.tiles, storage.ring_tiles),
      tiers_(driver, streams_, reads_, storage),
      dispatch_(driver, streams_.compute, tiers_, program, storage.experts_by_layer),
      launcher_(driver, streams_.compute, tiles_, program, images),
      lookups_(driver, streams_.compute, reads_.mirrors(), tiles_, launcher_, program),
      sharing_(driver, streams_.compute, tiers_, launcher_, program, kernels, threads),
      drawing_(driver, streams_.compute, launcher_, program),
      constants_(driver, constants.size_bytes()),
      tables_(driver, limit_bytes),
      activations_(driver, limit_bytes) {
  for (size_t bytes : storage.page_bytes) {
    page_pools_.emplace_back(driver, streams_.compute, bytes, limit_bytes);
  }
  constants_.grow(constants.size_bytes());
  streams_.compute.upload(constants_.data(), constants.data(), constants.size_bytes());
  streams_.finish();
}

Runtime::~Runtime() {
  reads_.abandon();  // since reads write to the pools
  try {
    streams_.finish();        // before their memory is freed
  } catch (const Failure&) {  // after a failure nothing is running
  }
}

size_t Runtime::ram_bytes(const Program& program, const Storage& storage) {
  return Lookups::ram_bytes(program) + Sharing::ram_bytes(program) + Drawing::ram_bytes(program) +
         storage.experts.size() * sizeof(Slot) +
         Dispatch::ram_bytes(program, storage.experts_by_layer);
}

void Runtime::arrange(size_t activation_bytes, size_t resident_tiles,
                      const std::vector<size_t>& slots, size_t pinned_tiles,
                      const std::vector<size_t>& pinned_slots) {
  streams_.finish();
  last_step_ = {};
  activations_.shrink(activation_bytes_ = activation_bytes);
  for (Pages& pages : page_pools_) pages.shrink();
  tiles_.resize(resident_tiles, pinned_tiles);
  tiers_.resize(slots, pinned_slots);
}

void Runtime::settle_pages() {
  for (Pages& pages : page_pools_) pages.shrink();
  for (Pages& pages : page_pools_) pages.settle();
}

void Runtime::copy_page(size_t kind, size_t source, size_t target) {
  settle_pages();
  const Pages& pages = page_pools_.at(kind);
  streams_.compute.copy(pages.address(target), pages.address(source), pages.page_bytes);
  streams_.compute.finish();
}

void Runtime::read_page(size_t kind, size_t page, uint8_t* out) {
  settle_pages();
  streams_.compute.download(out, page_pools_.at(kind).address(page), page_pools_[kind].page_bytes);
  streams_.compute.finish();
}

void Runtime::write_page(size_t kind, size_t page, const uint8_t* contents) {
  settle_pages();
  streams_.compute.upload(page_pools_.at(kind).address(page), contents,
                          page_pools_[kind].page_bytes);
  streams_.compute.finish();
}

void Runtime::load(bool experts, Watch& watch) {
  recovering([&] {
    settle_pages();
    activations_.grow_in_one_piece(activation_bytes_);
    tiles_.load(watch);
    tiers_.load();
    if (experts) tiers_.fill(watch);
  });
}

void Runtime::run(const std::vector<Span>& spans, float* logits, Watch& watch, Routes routes) {
  run(program_.model, spans, logits, watch, routes);
}

void Runtime::draft(const std::vector<Span>& spans, float* logits, Watch& watch) {
  run(program_.draft, spans, logits, watch, {});
}

// A lone row's token is the next step's, so its embeddings are read while the caller plans that.
std::optional<size_t> Runtime::draw(const Kernels& kernels, size_t row, const Filters& filters,
                                    uint64_t seed, uint64_t position) {
  const auto token = drawing_.draw(kernels, last_step_, row, filters, seed, position);
  if (token && last_step_.counts[kRowArena] == 1) lookups_.read_ahead(std::array{int32_t(*token)});
  return token;
}

void Runtime::read_logits(size_t first_row, std::span<float> out) {
  if (first_row * vocabulary() + out.size() > last_step_.counts[kLogitArena] * vocabulary()) {
    throw std::invalid_argument("the last step has no such logits");
  }
  const float* first = last_step_.arenas[kLogitArena] + first_row * vocabulary();
  streams_.compute.download(out.data(), Address(first), out.size_bytes());
  streams_.compute.finish();
}

void Runtime::run(const Pass& pass, const std::vector<Span>& spans, float* logits, Watch& watch,
                  Routes routes) {
  const auto began = Watch::Clock::now();
  const double waited = disk_seconds();
  last_step_ = {};
  load(false, watch);
  Frame frame(spans, page_pools_);
  const size_t rows = frame.rows.size(), outputs = frame.output_rows.size();
  if (rows == 0 || (rows > kMostRows && !is_tower(pass)) ||
      activation_bytes(program_, rows, outputs) > activation_bytes_) {
    throw std::invalid_argument("a step is empty, or larger than the memory arranged for it");
  }
  const bool is_draft = &pass == &program_.draft;
  if (is_draft && tiles_.first_resident() > 0) {
    throw std::invalid_argument("a draft needs the whole trunk");
  }
  frame.step.constants = reinterpret_cast<const float*>(constants_.data());
  frame.step.tiles = tiles_.table();

  recovering([&] {
    frame.modes = choose_modes(frame);
    reads_.set_urgent(frame.has_few_rows());
    if (frame.has(kShares)) sharing_.begin_step(frame.step);
    frame.place(program_, activations_.data(), tables_, streams_.compute);
    if (!is_draft) tiers_.ram().begin_step(rows);  // a draft counts with the step before it
    lookups_.begin_step();
    launcher_.begin(pass, frame);
    const Graphs::Shape shape = {&pass, frame.counts, tiles_.first_resident(), frame.modes};
    std::vector<Graph>* graphs = frame.has_few_rows() ? graphs_.find(shape) : nullptr;
    for (size_t i = 0; i < pass.size();) {
      watch.set_progress(double(i) / pass.size());
      watch.check();
      const auto look_up = [&](const auto& op) {
        if constexpr (requires { lookups_.run(op, frame, watch); }) lookups_.run(op, frame, watch);
      };
      std::visit(look_up, pass[i].start);
      if (spans.size() == 1 && is_last_to_embed(pass, i)) lookups_.read_ahead(spans[0].upcoming);
      Graph* own = graphs && !launcher_.streams_tiles(pass[i].launches)
                       ? &(*graphs)[Graphs::kEach * i]
                       : nullptr;
      if (frame.has(kPostsTasks)) {
        run_posted(pass, i++, own, frame, routes, watch);
      } else {
        i = run_unposted(pass, i, own, frame, watch);
      }
    }
    for (const GraphSegment& segment : pass) {
      weight_bytes_ += launcher_.weight_bytes(segment.launches, frame);
    }
    if (!frame.has(kPostsTasks)) count_picks(pass, frame, routes, watch);
    last_step_ = frame.step;
    if (logits) read_logits(0, {logits, outputs * vocabulary()});
    streams_.finish();
    reads_.drain(watch);  // prefetches must end, since slots may move between steps
  });
  seconds_ += seconds_since(began) - (disk_seconds() - waited);
}

Modes Runtime::choose_modes(const Frame& frame) {
  if (dispatch_.can_leave_tasks(frame)) return kAlways;
  Modes modes = kPostsTasks;
  if (!tiers_.can_miss()) return modes;
  if (frame.rows.size() <= kPrefetchRows && tiles_.first_resident() == 0) modes |= kPrefetches;
  if (modes & kPrefetches && tiers_.is_reading()) modes |= kReadsAhead;
  if (frame.has_few_rows() && sharing_.is_worthwhile()) modes |= kShares;
  return modes;
}

// Readies the first router after a segment's start, unless an earlier segment has.
void Runtime::prepare_router(const Pass& pass, size_t index, Frame& frame) {
  const Experts* next = next_experts(pass, index);
  if (next && (index == 0 || experts_of(pass[index], frame))) dispatch_.clear_picks(*next, frame);
}

void Runtime::launch_as(Graph* graph, const std::function<void()>& launches) {
  if (!graph) return launches();
  if (!*graph) *graph = streams_.compute.capture(launches);
  streams_.compute.replay(*graph);
}

// Where the CPU has a share, the segment has two graphs, between which its results come in.
void Runtime::run_posted(const Pass& pass, size_t index, Graph* graphs, Frame& frame, Routes routes,
                         Watch& watch) {
  const Experts* experts = experts_of(pass[index], frame);
  const Mark exported = experts && frame.has(kShares) ? streams_.compute.mark() : 0;
  if (experts) gather(*experts, graphs, frame, routes, watch);
  prepare_router(pass, index, frame);
  const auto launch_batch = [&] { launcher_.launch(experts->launches, frame, watch); };
  const auto launch_rest = [&] { launcher_.launch(pass[index].launches, frame, watch); };
  const auto end_batch = [&] { dispatch_.predict(*experts, frame, watch), tiers_.end_batch(); };
  if (experts && graphs && tiers_.for_cpu().empty()) {
    launch_as(graphs, [&] { launch_batch(), launch_rest(); });
    return end_batch();
  }

  if (experts) launch_as(graphs ? graphs + 1 : nullptr, launch_batch), end_batch();
  if (!tiers_.for_cpu().empty()) {
    sharing_.compute(*experts, dispatch_.picks(), exported, frame, watch);
  }
  if (!pass[index].launches.empty()) launch_as(graphs ? graphs + 2 : nullptr, launch_rest);
  tiers_.end_cpu();
}

// Runs as many segments as make one graph, and returns the index of the next.
size_t Runtime::run_unposted(const Pass& pass, size_t first, Graph* graph, Frame& frame,
                             Watch& watch) {
  size_t end = first + 1;
  while (graph && end < std::min(pass.size(), first + kGraphSegments) &&
         std::holds_alternative<Experts>(pass[end].start) &&
         !launcher_.streams_tiles(pass[end].launches)) {
    ++end;
  }
  const auto walk = [&](bool launches) {
    for (size_t i = first; i < end; ++i) {
      const Experts* experts = experts_of(pass[i], frame);
      if (experts) dispatch_.leave_tasks(*experts, frame);
      prepare_router(pass, i, frame);
      if (launches && experts) launcher_.launch(experts->launches, frame, watch);
      if (launches) launcher_.launch(pass[i].launches, frame, watch);
    }
  };
  if (graph && *graph) walk(false);
  launch_as(graph, [&] { walk(true); });
  return end;
}

// Brings a layer's experts to the GPU. It launches every batch of them but the last, which it
// posts.
void Runtime::gather(const Experts& op, bool for_graph, Frame& frame, Routes routes, Watch& watch) {
  const double cpu_seconds = frame.has(kShares) ? sharing_.pick_seconds(op) : 0;
  dispatch_.receive(op, frame, cpu_seconds, routes, watch);
  weight_bytes_ += tiers_.for_cpu().size() * op.weight_bytes;
  // Predictions are read once the experts are launched, unless those must wait anyway.
  if (!tiers_.is_last_batch()) dispatch_.predict(op, frame, watch);
  while (true) {
    const auto& batch = tiers_.begin_batch(watch);
    weight_bytes_ += batch.size() * op.weight_bytes;
    dispatch_.post(op, batch, for_graph && tiers_.is_last_batch(), frame);
    if (tiers_.is_last_batch()) return;
    launcher_.launch(op.launches, frame, watch);
    tiers_.end_batch();
  }
}

// The eviction policy and the counters follow the GPU through a step that needs no host.
void Runtime::count_picks(const Pass& pass, const Frame& frame, Routes routes, Watch& watch) {
  for (const GraphSegment& segment : pass) {
    if (const Experts* experts = experts_of(segment, frame)) {
      dispatch_.receive(*experts, frame, 0, routes, watch);
      weight_bytes_ += tiers_.begin_batch(watch).size() * experts->weight_bytes;
      tiers_.end_batch();
    }
  }
}

void Runtime::recovering(const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    reads_.abandon();
    lookups_.recover();
    streams_.finish();
    tiers_.recover();
    throw;
  }
}

}  // namespace ouzel::gpu
