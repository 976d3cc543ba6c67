#include "gpu/lookups.h"

namespace ouzel::gpu {
namespace {

constexpr size_t kMostTokenBytes = 16 << 20;  // of a batch. A step with more takes several.

TableRows::Room token_room(const Program& program) {
  TableRows::Room room;
  program.for_each<Embed>([&](const Embed& op) { room.fit({&op.table, 1}, kMostRows); });
  if (room.rows > 0) room.rows = std::min(room.rows, ceil_div(kMostTokenBytes, room.row_bytes));
  return room;
}

TableRows::Room ngram_room(const Program& program) {
  TableRows::Room room;
  program.for_each<HashNgrams>(
      [&](const HashNgrams& op) { room.fit(op.table, kMostRows * op.by.heads()); });
  return room;
}

}  // namespace

Lookups::Lookups(const Driver& driver, Stream& compute, Mirrors& files, const Tiles& tiles,
                 Launcher& launcher, const Program& program)
    : compute_(compute),
      tiles_(tiles),
      launcher_(launcher),
      tied_lookups_(driver, kMostRows * sizeof(Lookup)),
      token_rows_(driver, compute, files, token_room(program)),
      ngram_rows_(driver, compute, files, ngram_room(program)) {}

size_t Lookups::ram_bytes(const Program& program) {
  return kMostRows * sizeof(Lookup) + token_room(program).ram_bytes() +
         ngram_room(program).ram_bytes();
}

void Lookups::run(const Embed& op, const Frame& frame, Watch& watch) {
  std::vector<size_t> tokens;
  for (const Row& row : frame.rows) tokens.push_back(row.token);
  if (std::ranges::max(tokens) >= op.table.rows) {
    throw std::invalid_argument("a token is outside the vocabulary");
  }
  if (!first_embed_) first_embed_ = &op;
  for (size_t done = 0; done < tokens.size(); done += token_rows_.most_rows()) {
    const bool is_first = first_embed_ == &op && done == 0;
    if (!is_first) compute_.finish();  // since a kernel may still be reading the batch before
    const std::span batch(&tokens[done], std::min(tokens.size() - done, token_rows_.most_rows()));
    Step step = frame.step;
    step.first_block = done;
    if (is_on_gpu(op)) {
      step.lookups = find_on_gpu(op, batch);
    } else {
      token_rows_.start({&op.table, 1}, {batch.begin(), batch.end()});
      step.lookups = token_rows_.wait(watch);
    }
    launcher_.launch(op.launch, step, {unsigned(batch.size()), 1, 1});
  }
  run(op.images, frame, watch);
}

// The GPU holds the trunk's last tiles.
bool Lookups::is_on_gpu(const Embed& op) const {
  return op.first_tile && *op.first_tile >= tiles_.first_resident();
}

const Lookup* Lookups::find_on_gpu(const Embed& op, std::span<const size_t> tokens) {
  Lookup* lookup = tied_lookups_.here<Lookup>();
  for (size_t token : tokens) {
    Planes planes = tiles_.planes(*op.first_tile + token / op.tile_rows);
    for (size_t i = 0; i < op.table.stored.size(); ++i) {
      planes[i] += op.table.offset(i, token % op.tile_rows);
    }
    *lookup++ = op.table.lookup(token, places_of(planes));
  }
  return tied_lookups_.there<Lookup>();
}

void Lookups::run(const ImageRows& op, const Frame& frame, Watch&) {
  for (size_t index = 0; index < frame.rows.size(); ++index) {
    const size_t position = frame.rows[index].position;
    const std::vector<SpanImage>& images = frame.spans[frame.rows[index].span].images;
    const auto image = std::ranges::upper_bound(images, position, {}, &SpanImage::end);
    if (image == images.end() || position < image->position) continue;
    if (image->width != op.width) throw std::invalid_argument("an image lacks its rows' values");
    float* out = frame.step.arenas[kRowArena] + index * frame.step.strides[kRowArena];
    const float* values = image->values + (position - image->position) * op.width;
    compute_.upload(Address(out + op.out_offset), values, op.width * sizeof(float));
  }
}

// The state is the tokens before the next one, the latest first.
void Lookups::run(const HashNgrams& op, const Frame& frame, Watch&) {
  const size_t kept = op.by.earlier_tokens();
  const auto state = [&](const float* page) { return Address(page) + op.state_offset; };
  std::vector<int32_t> earlier(kept * frame.sequences.size(), op.by.boundary);
  for (size_t i = 0; i < frame.sequences.size(); ++i) {
    if (const float* before = frame.sequences[i].before) {
      compute_.download(&earlier[i * kept], state(before), kept * sizeof(int32_t));
    }
  }
  compute_.finish();

  std::vector<size_t> ids;
  ids.reserve(ngram_count_ = frame.rows.size() * op.by.heads());
  for (const Row& row : frame.rows) {
    int32_t* own = &earlier[row.span * kept];
    op.by.pick_rows(row.token, own, [&](size_t, size_t id) { ids.push_back(id); });
    if (row.saved) compute_.upload(state(row.saved), own, kept * sizeof(int32_t));
  }
  ngram_rows_.start(op.table, std::move(ids));
  if (!first_hash_) first_hash_ = &op, last_tokens_.assign(earlier.end() - kept, earlier.end());
}

void Lookups::run(const EmbedNgrams& op, const Frame& frame, Watch& watch) {
  Step step = frame.step;
  step.lookups = ngram_rows_.wait(watch);
  for (const Launch& each : op.launches)
    launcher_.launch(each, step, {unsigned(ngram_count_), 1, 1});
}

void Lookups::read_ahead(std::span<const int32_t> tokens) {
  const bool reads_tokens = first_embed_ && !is_on_gpu(*first_embed_);
  if (tokens.empty() || !(reads_tokens || first_hash_)) return;
  tokens = tokens.first(std::min(tokens.size(), kMostRows));
  // A token that has no row is for its own step to refuse.
  const auto lacks_row = [&](size_t token) { return token >= first_embed_->table.rows; };
  if (first_embed_ && std::ranges::any_of(tokens, lacks_row)) return;

  compute_.finish();  // since kernels may still be reading the step's own rows
  if (reads_tokens) {
    const auto batch = tokens.first(std::min(tokens.size(), token_rows_.most_rows()));
    token_rows_.start({&first_embed_->table, 1}, {batch.begin(), batch.end()});
  }
  if (!first_hash_) return;
  std::vector<size_t> ids;
  ids.reserve(tokens.size() * first_hash_->by.heads());
  std::vector<int32_t> earlier = last_tokens_;
  for (int32_t token : tokens) {
    first_hash_->by.pick_rows(token, earlier.data(), [&](size_t, size_t id) { ids.push_back(id); });
  }
  ngram_rows_.start(first_hash_->table, std::move(ids));
}

void Lookups::recover() { token_rows_.abandon(), ngram_rows_.abandon(); }

uint64_t Lookups::bytes_read() const { return token_rows_.bytes_read() + ngram_rows_.bytes_read(); }

double Lookups::waited_seconds() const {
  return token_rows_.waited_seconds() + ngram_rows_.waited_seconds();
}

}  // namespace ouzel::gpu
