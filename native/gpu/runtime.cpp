#include "gpu/runtime.h"

#include <utility>

namespace ouzel::gpu {
namespace {

constexpr size_t kRowsInFlight = 128;  // of an embedding that is read from the disk

size_t embedding_bytes(const Program& program) {
  return kRowsInFlight *
         program.most<Embed>([](const Embed& op) { return place_bytes(op.row(0)); });
}

}  // namespace

Runtime::Runtime(const Driver& driver, const Program& program, const Storage& storage,
                 const std::vector<std::string>& images, std::span<const float> constants,
                 size_t limit_bytes)
    : program_(program),
      streams_(driver),
      embeddings_(driver, kMostRows * sizeof(Places)),
      embedding_rows_(driver, embedding_bytes(program)),
      reads_(storage.paths_by_drive),
      tiles_(driver, streams_, reads_, storage.tiles, storage.ring_tiles),
      tiers_(driver, streams_, reads_, storage.experts, storage.experts_by_layer),
      dispatch_(driver, streams_.compute, tiers_, program, storage.experts_by_layer),
      launcher_(driver, streams_.compute, tiles_, program, images),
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
  try {
    streams_.finish();        // before their memory is freed
  } catch (const Failure&) {  // after a failure nothing is running
  }
}

size_t Runtime::ram_bytes(const Program& program, const Storage& storage) {
  return kMostRows * sizeof(Places) + embedding_bytes(program) +
         Dispatch::ram_bytes(program, storage.experts_by_layer);
}

void Runtime::arrange(size_t activation_bytes, size_t resident_tiles,
                      const std::vector<size_t>& slots, size_t pinned_tiles,
                      const std::vector<size_t>& pinned_slots) {
  streams_.finish();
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
  const auto began = Watch::Clock::now();
  const double waited = reads_.waited_seconds();
  load(false, watch);
  Frame frame(spans, page_pools_);
  const size_t rows = frame.rows.size(), outputs = frame.output_rows.size();
  if (rows == 0 || rows > kMostRows ||
      activation_bytes(program_, rows, outputs) > activation_bytes_) {
    throw std::invalid_argument("a step is empty, or larger than the memory arranged for it");
  }
  frame.step.constants = reinterpret_cast<const float*>(constants_.data());
  frame.step.tiles = tiles_.table();
  frame.prefetches = rows <= kPrefetchRows && tiers_.can_miss() && tiles_.first_resident() == 0;

  recovering([&] {
    frame.place(program_, activations_.data(), tables_, streams_.compute);
    tiers_.ram().begin_step(rows);
    const bool has_graphs = takes_graphs(frame);
    for (size_t i = 0; i < program_.segments.size(); ++i) {
      watch.set_progress(double(i) / program_.segments.size());
      watch.check();
      const bool is_streamed = launcher_.streams_tiles(program_.segments[i].launches);
      run_segment(i, has_graphs && !is_streamed, frame, routes, watch);
    }
    const auto* results = reinterpret_cast<const uint8_t*>(frame.step.arenas[kLogitArena]);
    streams_.compute.download(logits, results, outputs * vocabulary() * sizeof(float));
    streams_.finish();
    reads_.drain(watch);  // prefetches must end, since slots may move between steps
  });
  seconds_ += seconds_since(began) - (reads_.waited_seconds() - waited);
}

// Whether this step replays CUDA graphs. Capturing them costs a few steps' time, so that waits
// until a shape comes twice in a row.
bool Runtime::takes_graphs(const Frame& frame) {
  if (!frame.is_decoding()) return false;
  const Shape shape = {frame.rows.size(), frame.output_rows.size(), tiles_.first_resident(),
                       frame.prefetches};
  if (std::exchange(last_shape_, shape) == shape && shape != graph_shape_) {
    graph_shape_ = shape;
    graphs_.assign(program_.segments.size(), nullptr);
  }
  return shape == graph_shape_;
}

void Runtime::run_segment(size_t index, bool has_graph, Frame& frame, Routes routes, Watch& watch) {
  const GraphSegment& segment = program_.segments[index];
  if (const Embed* op = std::get_if<Embed>(&segment.start)) embed(*op, frame, watch);
  const Experts* experts = std::get_if<Experts>(&segment.start);
  if (experts && frame.counts[experts->rows] == 0) experts = nullptr;
  if (experts) {
    dispatch_.receive(*experts, frame, routes, watch);
    while (true) {
      const auto& batch = tiers_.begin_batch(watch);
      weight_bytes_ += batch.size() * experts->weight_bytes;
      dispatch_.post(*experts, batch, has_graph && tiers_.is_last_batch(), frame);
      if (tiers_.is_last_batch()) break;
      launcher_.launch(experts->launches, frame, watch);
      tiers_.end_batch();
    }
  }
  const bool are_picks_taken = experts || index == 0;
  if (const Experts* next = program_.next_experts(index); next && are_picks_taken) {
    dispatch_.clear_picks(*next, frame);
  }

  const auto launch_batch = [&] {
    if (experts) launcher_.launch(experts->launches, frame, watch);
  };
  const auto launch_rest = [&] { launcher_.launch(segment.launches, frame, watch); };
  if (has_graph) {
    Graph& graph = graphs_[index];
    if (!graph) graph = streams_.compute.capture([&] { launch_batch(), launch_rest(); });
    streams_.compute.replay(graph);
  } else {
    launch_batch();
  }
  if (experts) tiers_.end_batch();
  if (!has_graph) launch_rest();
  weight_bytes_ += launcher_.weight_bytes(segment.launches, frame);
}

void Runtime::embed(const Embed& op, const Frame& frame, Watch& watch) {
  Step step = frame.step;
  step.embeddings = embeddings_.there<Places>();
  const bool begins_step = &op == std::get_if<Embed>(&program_.segments[0].start);
  for (size_t row = 0; row < frame.rows.size();) {
    if (row > 0 || !begins_step) streams_.compute.finish();  // the GPU reads the same buffers
    step.first_block = row;
    for (size_t read = 0; row < frame.rows.size() && read < kRowsInFlight; ++row) {
      const size_t token = frame.rows[row].token;
      if (token >= op.rows) throw std::invalid_argument("a token is outside the vocabulary");
      Planes planes;
      if (const size_t tile = op.first_tile.value_or(0) + token / op.tile_rows;
          op.first_tile && tile >= tiles_.first_resident()) {
        planes = tiles_.planes(tile);
        for (size_t i = 0; i < op.stored.size(); ++i)
          planes[i] += op.offset(i, token % op.tile_rows);
      } else {
        const Extents extents = op.row(token);
        const size_t place = read++ * place_bytes(extents);
        reads_.submit(extents, embedding_rows_.here() + place, embedding_ticket_);
        planes = locate(extents, embedding_rows_.there() + place);
        for (const Extent& extent : extents) streams_.compute.uploaded_bytes += extent.bytes;
      }
      embeddings_.here<Places>()[row - step.first_block] = places_of(planes);
    }
    reads_.wait([&] { return embedding_ticket_.is_done(); }, watch);
    launcher_.launch(op.launch, step, {unsigned(row - step.first_block), 1, 1});
  }
}

void Runtime::recovering(const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    reads_.abandon();
    embedding_ticket_.reset();
    streams_.finish();
    tiers_.recover();
    throw;
  }
}

}  // namespace ouzel::gpu
