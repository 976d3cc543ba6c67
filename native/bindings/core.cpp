// The module ouzel._native.
#include <system_error>

#include "bindings/common.h"
#include "bindings/source_digest.h"
#include "kernels/elementary.h"
#include "offload/offload.h"
#include "runtime/bandwidth.h"
#include "runtime/draw.h"
#include "runtime/runtime.h"
#include "store/eviction_policy.h"

using namespace nb::literals;
using namespace ouzel;

namespace {

void bind_kernels(nb::module_& m) {
  nb::enum_<FloatType>(m, "FloatType")
      .value("F32", FloatType::kF32)
      .value("F16", FloatType::kF16)
      .value("BF16", FloatType::kBF16)
      .value("F8_E8M0", FloatType::kE8M0)
      .value("F8_E4M3", FloatType::kE4M3);
  nb::enum_<Activation>(m, "Activation")
      .value("SILU", Activation::kSilu)
      .value("GELU", Activation::kGelu)
      .value("SIGMOID", Activation::kSigmoid)
      .value("RELU", Activation::kRelu)
      .value("TANH", Activation::kTanh)
      .value("SITU", Activation::kSitu);
  nb::enum_<Recurrence>(m, "Recurrence")
      .value("GATED_DELTA", Recurrence::kGatedDelta)
      .value("KIMI_DELTA", Recurrence::kKimiDelta)
      .value("SELECTIVE_SCAN", Recurrence::kSelectiveScan);
  bind_struct<Gating, Activation, float, float, float, float>(m, "Gating");
  bind_struct<Groups, size_t, FloatType, size_t, size_t, bool>(m, "Groups");
  nb::class_<Kernels>(m, "Kernels")
      .def_ro("name", &Kernels::name)
      .def_ro("has_fma", &Kernels::has_fma)
      .def(
          "exponentiate",
          [](const Kernels& kernels, Floats<1> x) {
            kernels.exponentiate(x.data(), x.size(), x.data());
          },
          "x"_a.noconvert())
      .def("matrix",
           [](const Kernels& kernels, std::string_view type, size_t rows, size_t columns,
              Groups groups, float factor) {
             return Matrix{
                 &find_weight_type(kernels, type), rows, columns, groups, nullptr, factor};
           })
      .def("transposed", [](const Kernels& kernels,
                            Matrix matrix) { return matrix.transposer = &kernels, matrix; })
      .def("draw", [](const Kernels& kernels, Floats<1> logits, const Filters& filters,
                      uint64_t seed, uint64_t position) {
        return draw(kernels, {logits.data(), logits.size()}, filters, seed, position);
      });
  m.def("available_kernels", available_kernels, nb::rv_policy::reference);
  m.def("exp", elementary::exp);
  m.def("log", elementary::log);
  m.def("sin", [](double angle) { return elementary::sin_cos(angle).sine; });
  m.def("cos", [](double angle) { return elementary::sin_cos(angle).cosine; });
}

void bind_program(nb::module_& m) {
  using Numbers = std::vector<float>;
  using Values = std::vector<Value>;
  using Size = std::optional<size_t>;
  nb::enum_<Arena>(m, "Arena")
      .value("ROWS", Arena::kRows)
      .value("OUTPUT_ROWS", Arena::kOutputRows)
      .value("LOGITS", Arena::kLogits);
  bind_struct<Value, Arena, size_t, size_t>(m, "Value");
  bind_struct<Tiled, Matrix, size_t, size_t>(m, "Tiled");

  bind_struct<Embed, Value, Matrix, Extents, std::optional<Tiled>>(m, "Embed");
  using Longs = std::vector<uint64_t>;
  bind_struct<Shard, Matrix, Extents>(m, "Shard");
  bind_struct<NgramHash, Longs, Longs, Longs, int32_t, bool, std::vector<int32_t>>(m, "NgramHash");
  bind_struct<HashNgrams, Value, std::vector<Shard>, NgramHash, size_t>(m, "HashNgrams");
  bind_struct<EmbedNgrams, HashNgrams, Value>(m, "EmbedNgrams");
  bind_struct<OutputRows, Value, Value>(m, "OutputRows");
  bind_struct<Scale, Value, Value, float>(m, "Scale");
  bind_struct<Add, Value, Value, Value>(m, "Add");
  bind_struct<MultiplyAdd, Value, Value, Numbers, Numbers>(m, "MultiplyAdd");
  bind_struct<Gate, Value, Value, Value, Gating>(m, "Gate");
  bind_struct<SoftCap, Value, Value, float>(m, "SoftCap");
  bind_struct<Split, Value, Values, size_t>(m, "Split");
  bind_struct<Join, Values, Value, size_t>(m, "Join");
  bind_struct<HyperConnection, Value, Value, Value, size_t>(m, "HyperConnection");
  bind_struct<MixStreams, Value, Value, Value>(m, "MixStreams");
  bind_struct<AddToStreams, Value, Value, Value, Value>(m, "AddToStreams");
  bind_struct<MatchStreams, Value, Value, Value, float>(m, "MatchStreams");
  bind_struct<Sinkhorn, Value, Value, size_t, float>(m, "Sinkhorn");
  bind_struct<RmsNorm, Value, Value, size_t, Numbers, float, bool>(m, "RmsNorm");
  bind_struct<ClipNorm, Value, Value, size_t, Numbers, float, float, size_t>(m, "ClipNorm");
  bind_struct<AttendResiduals, Values, Value, Numbers, float, bool>(m, "AttendResiduals");
  bind_struct<Matmul, Value, Values, std::vector<Tiled>>(m, "Matmul");
  bind_struct<Rotation, Value, Numbers, float, size_t, std::vector<size_t>>(m, "Rotation");
  bind_struct<Rope, Value, Value, Value, size_t, bool, size_t>(m, "Rope");

  bind_struct<BlockSelection, Value, size_t>(m, "BlockSelection");
  bind_struct<RelativeScores, Value, Value, Numbers, size_t>(m, "RelativeScores");
  bind_struct<Attend, Value, Value, Value, Value, size_t, float, Size, bool, size_t, Numbers,
              std::optional<BlockSelection>, std::optional<RelativeScores>, bool>(m, "Attend");
  bind_struct<CacheLatent, Value, Value, size_t, Size, bool, size_t>(m, "CacheLatent");
  bind_struct<IndexerTopK, Value, std::optional<Value>, Value, CacheLatent, size_t,
              std::optional<BlockSelection>>(m, "IndexerTopK");
  bind_struct<AttendLatent, Value, Value, std::vector<CacheLatent>, std::optional<Value>, float,
              Numbers, size_t>(m, "AttendLatent");
  bind_struct<CompressKv, Value, Value, Value, Numbers, size_t>(m, "CompressKv");
  bind_struct<CausalConv1d, Value, Value, Numbers, size_t, Numbers, bool, std::optional<Value>>(
      m, "CausalConv1d");
  bind_struct<TokenShift, Value, Value, size_t>(m, "TokenShift");
  bind_struct<LinearAttention, Value, Value, Value, Value, Value, Value, size_t,
              std::vector<size_t>, Numbers, Numbers, size_t, Recurrence>(m, "LinearAttention");

  nb::enum_<Scoring>(m, "Scoring")
      .value("SOFTMAX", Scoring::kSoftmax)
      .value("SIGMOID", Scoring::kSigmoid)
      .value("SQRTSOFTPLUS", Scoring::kRootOfSoftplus);
  bind_struct<Routing, Scoring, Numbers, Numbers, size_t, size_t, std::vector<uint16_t>>(m,
                                                                                         "Routing");
  bind_struct<Route, Value, Value, Value, Numbers, Size, Routing, bool>(m, "Route");
  bind_struct<Prefetch, RmsNorm, Matmul, size_t, size_t, Routing, std::vector<Prefetch::Mixing>>(
      m, "Prefetch");
  bind_struct<Biases, Matrix, size_t>(m, "Biases");
  bind_struct<Experts, Value, Value, Value, Value, size_t, size_t, std::optional<Matrix>, Matrix,
              Matrix, Gating, std::array<std::optional<Biases>, kParts>,
              std::array<Numbers, kParts>>(m, "Experts");

  nb::class_<Program>(m, "Program")
      .def(nb::init<std::vector<Op>, size_t, size_t, size_t, std::vector<Op>>())
      .def("activation_bytes", &Program::activation_bytes);
}

void bind_runtime(nb::module_& m) {
  using Pages = std::vector<int64_t>;
  bind_struct<Span, std::vector<int32_t>, size_t, size_t, Pages, Pages,
              std::vector<std::pair<size_t, int64_t>>, std::vector<int32_t>>(m, "Span");
  bind_struct<Expert, size_t, std::array<Extents, kParts>>(m, "Expert");
  bind_struct<Storage, std::vector<Paths>, std::vector<Extents>, size_t, std::vector<Expert>,
              std::vector<size_t>, std::array<size_t, kPageKinds>, std::vector<size_t>>(m,
                                                                                        "Storage");

  nb::class_<Runtime>(m, "Runtime")
      .def(nb::init<const Kernels&, const Program&, const Storage&, size_t, size_t>(),
           nb::keep_alive<1, 3>())
      // In the child of a fork, the destructor would wait for threads that do not exist.
      .def("disown", [](nb::handle self) { nb::inst_set_state(self, false, false); })
      .def("set_offload", &Runtime::set_offload, "offload"_a.none())
      .def("arrange", &Runtime::arrange)
      .def("commit_page", &Runtime::commit_page)
      .def("decommit_page", &Runtime::decommit_page)
      .def(
          "page_memory",
          [](const Runtime& runtime, size_t kind, size_t page) {
            const auto memory = runtime.page_memory(kind, page);
            return nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>>(memory.data(), {memory.size()});
          },
          nb::rv_policy::reference_internal)
      .def("compare_mirrors",
           [](Runtime& runtime, uint64_t bytes, const Progress& progress) {
             watched(progress,
                     [&](Watch& watch) { runtime.reads().mirrors().compare(bytes, watch); });
           })
      .def("load",
           [](Runtime& runtime, bool experts, const Progress& progress) {
             watched(progress, [&](Watch& watch) { runtime.load(experts, watch); });
           })
      .def("load_in_background", &Runtime::load_in_background)
      .def(
          "run",
          [](Runtime& runtime, const std::vector<Span>& spans, Floats<2> logits,
             const Progress& progress, const std::optional<PickWords>& picks) {
            run_checked(runtime, spans, logits, progress, picks);
          },
          "spans"_a, "logits"_a.noconvert(), "progress"_a, "picks"_a.noconvert() = nb::none())
      .def(
          "draft",
          [](Runtime& runtime, const std::vector<Span>& spans, Floats<2> logits,
             const Progress& progress) {
            check_logits(spans, logits, runtime.vocabulary());
            watched(progress, [&](Watch& watch) { runtime.draft(spans, logits.data(), watch); });
          },
          "spans"_a, "logits"_a.noconvert(), "progress"_a)
      .def(
          "write_uses",
          [](const Runtime& runtime, UseWords out) { write_uses(runtime.experts(), out); },
          "out"_a.noconvert())
      .def_prop_ro("buffered_files",
                   [](Runtime& r) { return r.reads().mirrors().buffered_files(); })
      .def("parallel_loops",
           [](const Runtime& r) {
             const auto [loops, turns, seconds] = r.threads().counts();
             return std::tuple(loops, turns, seconds);
           })
      .def("table_reads",
           [](const Runtime& r) {
             return std::tuple(r.row_reader().bytes_read(), r.row_reader().waited_seconds());
           })
      .def("counters", [](Runtime& r) {
        const auto [lookups, hits, unused_bytes] = r.experts().counts();
        const auto [trunk, experts, attention, other] = r.work().seconds;
        return std::tuple(r.bytes_read(), lookups, hits, unused_bytes, r.work().weight_bytes, trunk,
                          experts, attention, other, r.waited_seconds());
      });
}

void bind_bandwidth(nb::module_& m) {
  m.def("ram_bandwidth", [](size_t threads, size_t bytes, const Progress& progress) {
    return watched(progress, [&](Watch& watch) { return ram_bandwidth(threads, bytes, watch); });
  });
  m.def("disk_bandwidth", [](const std::vector<Paths>& paths, double seconds,
                             const Progress& progress) {
    return watched(progress, [&](Watch& watch) { return disk_bandwidth(paths, seconds, watch); });
  });
}

// The eviction policy alone, for replaying traces. Python's arguments are checked against its
// arrays' bounds.
void bind_eviction_policy(nb::module_& m) {
  using Picks = nb::ndarray<int32_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
  struct Checked : EvictionPolicy {
    explicit Checked(const std::vector<size_t>& counts) : EvictionPolicy(counts), counts(counts) {
      for (size_t count : counts) total += count;
    }
    std::vector<size_t> counts;
    size_t total = 0;
  };
  nb::class_<Checked>(m, "EvictionPolicy")
      .def(nb::init<const std::vector<size_t>&>())
      .def("begin_step", [](Checked& self, size_t rows) { self.begin_step(rows); })
      .def("observe",
           [](Checked& self, size_t layer, Picks picks) {
             const size_t count = self.counts.at(layer);
             if (picks.shape(1) == 0 ||
                 std::any_of(picks.data(), picks.data() + picks.size(),
                             [&](int32_t id) { return size_t(id) >= count; })) {
               throw std::invalid_argument("give the layer's ids, [rows, top]");
             }
             self.observe(layer, picks.data(), picks.shape(0), picks.shape(1));
           })
      .def(
          "write_scores",
          [](const Checked& self, Floats<1> out) {
            if (out.size() != self.total) throw std::invalid_argument("out must be [experts]");
            for (size_t i = 0; i < self.total; ++i) out.data()[i] = self.score(i);
          },
          "out"_a.noconvert());
}

}  // namespace

NB_MODULE(_native, m) {
  nb::set_leak_warnings(false);  // a model that is open at exit is no leak worth a message
  nb::exception<ReadFailure>(m, "ReadFailure");
  nb::exception<std::system_error>(m, "ThreadFailure");
  nb::class_<Matrix>(m, "Matrix");
  bind_struct<Extent, size_t, uint64_t, size_t>(m, "Extent");
  bind_struct<Filters, float, size_t, float, float>(m, "Filters");
  m.def("source_digest", source_digest);
  bind_kernels(m);
  bind_program(m);
  bind_offload(m);
  bind_runtime(m);
  bind_bandwidth(m);
  bind_eviction_policy(m);
  bind_gpu(m);
  bind_text(m);
  bind_vision(m);
}
