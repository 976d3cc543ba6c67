#include "runtime/runtime.h"

#include <stdexcept>
#include <utility>

#include "offload/offload.h"
#include "runtime/interleaving.h"

namespace ouzel {
namespace {

template <class Kind>
Phase phase_of(const Kind&) {
  if constexpr (requires { Kind::kPhase; }) return Kind::kPhase;
  return kOtherPhase;
}

bool reads_rows(const Op& op) { return std::holds_alternative<HashNgrams>(op); }

}  // namespace

void Span::check(bool needs_window, bool needs_states) const {
  const size_t end = position + tokens.size();
  const auto& states = recurrent_pages;
  const bool has_pages = pages.size() * kPagePositions >= end;
  const bool has_window = window_pages.size() * kPagePositions >= end;
  const bool has_states =
      !states.empty() && states.front().first == position && states.back().first == end;
  if (outputs > tokens.size() || !has_pages || has_window < needs_window ||
      has_states < needs_states) {
    throw std::invalid_argument("a span does not fit its rows or its pages");
  }
}

size_t Program::activation_bytes(size_t rows, size_t output_rows) const {
  size_t scratch_bytes = 0;
  const auto measure = [&](const auto& op) {
    if constexpr (requires { op.scratch_bytes(rows); }) {
      scratch_bytes = std::max(scratch_bytes, op.scratch_bytes(rows));
    }
  };
  for (const Op& op : ops) std::visit(measure, op);
  for (const Op& op : draft_ops) std::visit(measure, op);
  const size_t arena_bytes = (rows * row_width + output_rows * output_row_width) * sizeof(float);
  return round_up(arena_bytes, kReadAlignment) + round_up(scratch_bytes, kReadAlignment);
}

Runtime::Runtime(const Kernels& kernels, const Program& program, const Storage& storage,
                 size_t limit_bytes, size_t threads)
    : kernels_(kernels),
      program_(program),
      page_bytes_(storage.page_bytes),
      tile_shapes_(tile_shapes(program.ops, program.draft_ops)),
      threads_(threads),
      reads_(storage.paths_by_drive),
      row_reader_(reads_.mirrors(), std::ranges::any_of(program.ops, reads_rows)),
      trunk_(reads_, storage.tiles, storage.ring_tiles),
      experts_(reads_, storage.experts, storage.experts_by_layer, storage.expert_owners),
      activations_(limit_bytes, true) {
  for (size_t kind = 0; kind < kPageKinds; ++kind) page_pools_.emplace_back(limit_bytes, false);
}

Runtime::~Runtime() {
  reads_.abandon();  // since reads in the background write to the pools
  set_offload(nullptr);
}

void Runtime::set_offload(std::shared_ptr<offload::Offload> offload) {
  release_slabs(0, std::vector<size_t>(experts_.pool_count()));
  offload_ = std::move(offload);
}

// Has the GPU let go of the weights' memory beyond these sizes.
void Runtime::release_slabs(size_t resident_tiles, const std::vector<size_t>& slots) {
  if (!offload_) return;
  offload_->release(trunk_.beyond(resident_tiles));
  for (size_t pool = 0; pool < experts_.pool_count(); ++pool) {
    offload_->release(experts_.beyond(pool, slots.at(pool)));
  }
}

void Runtime::arrange(size_t activation_bytes, size_t resident_tiles,
                      const std::vector<size_t>& slots) {
  release_slabs(resident_tiles, slots);
  activations_.resize(activation_bytes);
  trunk_.resize(resident_tiles);
  experts_.resize(slots);
}

void Runtime::commit_page(size_t kind, size_t page) {
  page_pools_.at(kind).commit(page * page_bytes_.at(kind), page_bytes_[kind]);
}

void Runtime::decommit_page(size_t kind, size_t page) {
  page_pools_.at(kind).decommit(page * page_bytes_.at(kind), page_bytes_[kind]);
}

std::span<uint8_t> Runtime::page_memory(size_t kind, size_t page) const {
  return {page_pools_.at(kind).data() + page * page_bytes_.at(kind), page_bytes_[kind]};
}

void Runtime::load(bool experts, Watch& watch) {
  recovering([&] {
    load_trunk(watch);
    if (!experts) return;
    experts_.fill(watch);
    for (const Op& op : program_.ops) {
      watch.check();
      if (const Experts* layer = std::get_if<Experts>(&op)) {
        interleave_experts(*layer, threads_, experts_, [](size_t) { return true; });
      }
    }
  });
}

// Resident tiles are always interleaved, and streamed ones never are.
void Runtime::load_trunk(Watch& watch) {
  trunk_.load(watch, [&](size_t tile, Planes planes) {
    if (tile >= tile_shapes_.size()) return;  // no op multiplies it
    const LoadedMatrix matrix = {&tile_shapes_[tile], planes[0]};
    interleave(threads_, {&matrix, 1});
  });
}

// Runs the ops, and counts each one's time to its phase. Reading the clock is slow enough to show
// in a token, so one reading serves as an op's end, the next one's start, and the watch's time.
void Runtime::run_ops(const std::vector<Op>& ops, const Step& step) {
  auto now = Watch::Clock::now();
  for (size_t i = 0; i < ops.size(); ++i) {
    step.watch.set_progress(double(i) / ops.size());
    step.watch.check(now);
    const double waited = waited_seconds();
    const Phase phase = std::visit([&](auto& op) { return op.run(step), phase_of(op); }, ops[i]);
    const auto began = std::exchange(now, Watch::Clock::now());
    const std::chrono::duration<double> taken = now - began;
    work_.seconds[phase] += taken.count() - (waited_seconds() - waited);
  }
}

void Runtime::run(const std::vector<Span>& spans, float* logits, Watch& watch, Routes routes) {
  run(program_.ops, spans, logits, watch, routes);
}

void Runtime::draft(const std::vector<Span>& spans, float* logits, Watch& watch) {
  run(program_.draft_ops, spans, logits, watch, {});
}

void Runtime::run(const std::vector<Op>& ops, const std::vector<Span>& spans, float* logits,
                  Watch& watch, Routes routes) {
  Ticket ticket;
  Step step{kernels_, threads_, reads_, row_reader_, trunk_, experts_, work_, watch, ticket};
  lay_out(spans, step);
  step.arenas[size_t(Arena::kLogits)] = logits;
  step.routes = routes;
  if (offload_ && offload_->repays_copy(step.rows.size())) step.offload = offload_.get();

  recovering([&] {
    load_trunk(watch);
    if (&ops == &program_.ops) {
      if (!trunk_.is_whole()) trunk_.begin(tiles_of(step));
      experts_.begin_step(step.rows.size());  // a draft counts with the step before it
    } else if (!trunk_.is_whole()) {
      throw std::invalid_argument("a draft needs the whole trunk");
    }
    run_ops(ops, step);
    // Prefetches must end, since slots may move between steps. A cache that is filling has none.
    if (!experts_.is_filling()) reads_.drain(watch);
  });
}

uint8_t* Runtime::address(PageKind kind, int64_t page) const {
  return page == kNoPage ? nullptr : page_pools_[kind].data() + page * page_bytes_[kind];
}

void Runtime::add_span(const Span& span, Step& step) const {
  span.check(page_bytes_[kWindowPage], page_bytes_[kRecurrentPage]);
  const size_t count = span.tokens.size(), end = span.position + count;
  const auto& states = span.recurrent_pages;
  const auto floats = [&](size_t i) {
    return reinterpret_cast<float*>(address(kRecurrentPage, states[i].second));
  };
  for (size_t i = 1; i < states.size(); ++i) {
    const size_t position = states[i - 1].first;
    step.recurrent_runs.push_back({step.rows.size() + position - span.position,
                                   states[i].first - position, position, floats(i - 1), floats(i)});
  }
  for (size_t i = 0; i < count; ++i) {
    if (count - i <= span.outputs) step.output_rows.push_back(step.rows.size());
    step.rows.push_back({step.sequences.size(), span.position + i, span.tokens[i]});
  }
  Step::Sequence sequence = {span.position, end, {}, {}};
  for (int64_t page : span.pages) sequence.pages.push_back(address(kFullPage, page));
  for (int64_t page : span.window_pages)
    sequence.window_pages.push_back(address(kWindowPage, page));
  sequence.images = span.images;
  step.sequences.push_back(std::move(sequence));
}

void Runtime::lay_out(const std::vector<Span>& spans, Step& step) const {
  for (const Span& span : spans) add_span(span, step);
  const size_t rows = step.rows.size(), output_rows = step.output_rows.size();
  if (rows == 0 || program_.activation_bytes(rows, output_rows) > activations_.size()) {
    throw std::invalid_argument("a step is empty, or larger than the memory arranged for it");
  }
  Scratch memory(activations_.data());
  step.arenas[size_t(Arena::kRows)] = memory.take<float>(rows * program_.row_width);
  step.arenas[size_t(Arena::kOutputRows)] =
      memory.take<float>(output_rows * program_.output_row_width, sizeof(float));
  step.scratch = memory.take<uint8_t>(0, kReadAlignment);
}

// The tiles that a step multiplies, in order. Without output rows, the LM head need not be read.
std::vector<size_t> Runtime::tiles_of(const Step& step) const {
  std::vector<size_t> tiles;
  for (const Op& op : program_.ops) {
    const Matmul* matmul = std::get_if<Matmul>(&op);
    if (!matmul || step.count(matmul->x.arena) == 0) continue;
    for (const Tiled& tiled : matmul->weights) {
      for (size_t tile = tiled.first_tile; tile < tiled.end_tile(); ++tile) tiles.push_back(tile);
    }
  }
  return tiles;
}

void Runtime::recovering(const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    row_reader_.abandon();
    reads_.abandon();
    experts_.recover();
    throw;
  }
}

}  // namespace ouzel
