#include "gpu/lookups.h"

#include <ranges>
#include <utility>

namespace ouzel::gpu {
namespace {

constexpr size_t kRowsInFlight = 128;             // of an embedding that is read from the disk
constexpr size_t kReaderBytes = size_t(2) << 20;  // the stacks and buffers of a RowReader

size_t token_row_bytes(const Program& program) {
  return kRowsInFlight *
         program.most<Embed>([](const Embed& op) { return place_bytes(op.table.row(0)); });
}

// Of one row of the table, with its planes side by side.
size_t ngram_bytes(const HashNgrams& op) {
  size_t most = 0;
  for (const Table& shard : op.table) {
    most = std::max(most, std::reduce(shard.row_bytes.begin(), shard.row_bytes.end()));
  }
  return most;
}

size_t most_ngrams(const Program& program) {
  return kMostRows * program.most<HashNgrams>([](const auto& op) { return op.counts.size(); });
}

size_t ngram_row_bytes(const Program& program) {
  return most_ngrams(program) * program.most<HashNgrams>(ngram_bytes) + kOverreadBytes;
}

// Appends a token's ids, and adds it to the `earlier` tokens.
void hash_token(const HashNgrams& op, int32_t token, int32_t* earlier, std::vector<size_t>& ids) {
  const size_t kept = op.multipliers.size() - 1;
  const size_t heads = op.counts.size() / kept;  // for each length
  if (!op.token_map.empty()) token = op.token_map.at(token);
  uint64_t hash = uint64_t(token) * op.multipliers[0];
  for (size_t back = 0; back < kept; ++back) {
    hash ^= uint64_t(earlier[back]) * op.multipliers[back + 1];
    for (size_t head = back * heads; head < (back + 1) * heads; ++head) {
      ids.push_back(op.starts[head] + hash % op.counts[head]);
    }
  }
  std::shift_right(earlier, earlier + kept, 1);
  std::fill_n(earlier, op.restarts && token == op.boundary ? kept : 1, token);
}

}  // namespace

Lookups::Lookups(const Driver& driver, Stream& compute, ReadPool& reads, const Tiles& tiles,
                 Launcher& launcher, const Program& program)
    : compute_(compute),
      reads_(reads),
      tiles_(tiles),
      launcher_(launcher),
      tokens_(driver, kMostRows * sizeof(Lookup)),
      token_rows_(driver, token_row_bytes(program)),
      ngrams_(driver, most_ngrams(program) * sizeof(Lookup)),
      ngram_rows_(driver, ngram_row_bytes(program)),
      reader_(reads.mirrors(), most_ngrams(program) > 0) {}

size_t Lookups::ram_bytes(const Program& program) {
  const size_t each =
      sizeof(Lookup) + 2 * sizeof(size_t) + Planes().size() * sizeof(RowReader::Read);
  const size_t ngrams = most_ngrams(program);
  return kMostRows * sizeof(Lookup) + token_row_bytes(program) + ngram_row_bytes(program) +
         (ngrams ? ngrams * each + kReaderBytes : 0);
}

void Lookups::run(const Embed& op, const Frame& frame, Watch& watch) {
  const Table& table = op.table;
  Step step = frame.step;
  step.lookups = tokens_.there<Lookup>();
  for (size_t row = 0; row < frame.rows.size();) {
    if (std::exchange(is_in_use_, true)) compute_.finish();
    step.first_block = row;
    for (size_t read = 0; row < frame.rows.size() && read < kRowsInFlight; ++row) {
      const size_t token = frame.rows[row].token;
      if (token >= table.rows) throw std::invalid_argument("a token is outside the vocabulary");
      Planes planes;
      if (const size_t tile = op.first_tile.value_or(0) + token / op.tile_rows;
          op.first_tile && tile >= tiles_.first_resident()) {
        planes = tiles_.planes(tile);
        for (size_t i = 0; i < table.stored.size(); ++i) {
          planes[i] += table.offset(i, token % op.tile_rows);
        }
      } else {
        const Extents extents = table.row(token);
        const size_t place = read++ * place_bytes(extents);
        reads_.submit(extents, token_rows_.here() + place, ticket_);
        planes = locate(extents, token_rows_.there() + place);
        for (const Extent& extent : extents) compute_.uploaded_bytes += extent.bytes;
      }
      tokens_.here<Lookup>()[row - step.first_block] = table.lookup(token, places_of(planes));
    }
    reads_.wait([&] { return ticket_.is_done(); }, watch);
    launcher_.launch(op.launch, step, {unsigned(row - step.first_block), 1, 1});
  }
  run(op.images, frame, watch);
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
void Lookups::run(const HashNgrams& op, const Frame& frame, Watch& watch) {
  const size_t kept = op.multipliers.size() - 1;
  const auto state = [&](const float* page) { return Address(page) + op.state_offset; };
  std::vector<int32_t> earlier(kept * frame.sequences.size(), op.boundary);
  for (size_t i = 0; i < frame.sequences.size(); ++i) {
    if (const float* before = frame.sequences[i].before) {
      compute_.download(&earlier[i * kept], state(before), kept * sizeof(int32_t));
    }
  }
  compute_.finish();

  current_.op = &op, current_.ids.clear();
  for (const Row& row : frame.rows) {
    int32_t* own = &earlier[row.span * kept];
    hash_token(op, row.token, own, current_.ids);
    if (row.saved) compute_.upload(state(row.saved), own, kept * sizeof(int32_t));
  }

  size_t foreseen = 0;
  if (std::exchange(is_reading_ahead_, false)) {
    const auto differing = std::ranges::mismatch(current_.ids, upcoming_.ids).in1;
    if (upcoming_.op == &op) foreseen = differing - current_.ids.begin();
    foreseen > 0 ? reader_.wait(watch) : reader_.abandon();
    upcoming_.op = nullptr;
  }
  read(current_, foreseen);

  // There is room for one table's rows, so only a step's first is read ahead.
  if (upcoming_.op || frame.spans.size() > 1 || frame.spans[0].upcoming.empty()) return;
  upcoming_.op = &op, upcoming_.ids.clear();
  for (int32_t token : frame.spans[0].upcoming | std::views::take(kMostRows)) {
    hash_token(op, token, earlier.data(), upcoming_.ids);
  }
}

void Lookups::read_ahead() {
  if (!upcoming_.op) return;
  compute_.finish();  // with the rows that these replace
  read(upcoming_, 0);
  is_reading_ahead_ = true;
}

void Lookups::read(const Ngrams& ngrams, size_t first) {
  ngram_reads_.clear();
  for (size_t i = first; i < ngrams.ids.size(); ++i) add_ngram(*ngrams.op, ngrams.ids[i], i);
  reader_.start(ngram_reads_);
}

void Lookups::add_ngram(const HashNgrams& op, size_t id, size_t index) {
  size_t number = 0, place = index * ngram_bytes(op);
  while (id >= op.table.at(number).rows) id -= op.table[number++].rows;
  const Table& shard = op.table[number];
  Places places = {};
  for (size_t plane = 0; plane < shard.stored.size(); place += shard.row_bytes[plane++]) {
    ngram_reads_.push_back({shard.extent(plane, id), ngram_rows_.here() + place});
    places.planes[plane] = ngram_rows_.there() + place;
    compute_.uploaded_bytes += shard.row_bytes[plane];
  }
  ngrams_.here<Lookup>()[index] = shard.lookup(id, places);
}

void Lookups::run(const EmbedNgrams& op, const Frame& frame, Watch& watch) {
  reader_.wait(watch);
  Step step = frame.step;
  step.lookups = ngrams_.there<Lookup>();
  for (const Launch& each : op.launches)
    launcher_.launch(each, step, {unsigned(current_.ids.size()), 1, 1});
}

void Lookups::recover() {
  reader_.abandon();
  upcoming_.op = nullptr, is_reading_ahead_ = false;
  ticket_.reset();
}

}  // namespace ouzel::gpu
