// The part of ouzel._native that drives a GPU.
#include "bindings/common.h"
#include "gpu/bandwidth.h"
#include "gpu/runtime.h"

using namespace nb::literals;

namespace ouzel {
namespace {

using gpu::Context;
using Sizes = std::vector<size_t>;
using Page = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// A GPU runtime that makes its CUDA context current around each call, since any thread may use it
// or destroy it.
class Session {
 public:
  Session(const Context& context, const gpu::Program& program, const Storage& storage,
          const std::vector<nb::bytes>& modules, Floats<1> constants, size_t limit_bytes,
          const Kernels& kernels, size_t threads)
      : context_(context) {
    std::vector<std::string> images;
    for (const nb::bytes& module : modules) images.emplace_back(module.c_str(), module.size());
    const Context::Use use(context_);
    runtime_.emplace(context.driver, program, storage, images,
                     std::span(constants.data(), constants.size()), limit_bytes, kernels, threads);
  }

  ~Session() {
    std::optional<Context::Use> use;
    try {
      use.emplace(context_);
    } catch (const gpu::Failure&) {  // a driver that is shutting down frees everything itself
    }
    runtime_.reset();
  }

  // What `session->` gives: the runtime, with its context current until the expression ends.
  struct Access {
    gpu::Runtime* operator->() const { return &runtime; }

    Context::Use use;
    gpu::Runtime& runtime;
  };

  Access operator->() { return {Context::Use(context_), *runtime_}; }
  // The runtime without its context, for calls that do not reach the driver.
  gpu::Runtime& host_side() { return *runtime_; }

  uint8_t* whole_page(size_t kind, Page page) {
    if (page.size() < host_side().pages(kind).page_bytes)
      throw std::invalid_argument("a short page");
    return page.data();
  }

 private:
  const Context& context_;
  std::optional<gpu::Runtime> runtime_;
};

void bind_device(nb::module_& m) {
  nb::exception<gpu::Failure>(m, "GpuFailure");
  nb::class_<gpu::Driver>(m, "GpuDriver")
      .def(nb::init<const std::string&>())
      .def_prop_ro("version", &gpu::Driver::version)
      .def_prop_ro("capability", &gpu::Driver::capability)
      .def_prop_ro("most_threads", &gpu::Driver::most_threads)
      .def_prop_ro("name", &gpu::Driver::name)
      .def_prop_ro("bus_id", &gpu::Driver::bus_id);
  nb::class_<Context>(m, "GpuContext")
      .def(nb::init<const gpu::Driver&>(), nb::keep_alive<1, 2>())
      .def("disown", [](nb::handle self) { nb::inst_set_state(self, false, false); })
      .def_prop_ro("free_bytes", &Context::free_bytes)
      .def_prop_ro("total_bytes", &Context::total_bytes)
      .def("bandwidths", [](const Context& context, size_t bytes) {
        const Context::Use use(context);
        const auto [pcie, memory] = gpu::measure_bandwidths(context.driver, bytes);
        return std::pair(pcie, memory);
      });
}

void bind_launches(nb::module_& m) {
  using gpu::Count, gpu::Launch, gpu::Size;
  using Launches = std::vector<Launch>;
  m.attr("GPU_FEW_ROWS") = gpu::kFewRows, m.attr("GPU_PREFETCH_ROWS") = gpu::kPrefetchRows;
  nb::enum_<Count>(m, "Count")
      .value("ONE", gpu::kOne)
      .value("ROWS", gpu::kRows)
      .value("OUTPUT_ROWS", gpu::kOutputRows)
      .value("SEQUENCES", gpu::kSequences)
      .value("LONGEST_SEQUENCE", gpu::kLongestSequence)
      .value("TASKS", gpu::kTasks)
      .value("TASK_ROWS", gpu::kTaskRows);
  nb::enum_<gpu::Mode>(m, "GpuMode")
      .value("ALWAYS", gpu::kAlways)
      .value("POSTS_TASKS", gpu::kPostsTasks)
      .value("PREFETCHES", gpu::kPrefetches)
      .value("READS_AHEAD", gpu::kReadsAhead);
  bind_struct<Size, Count, size_t, size_t>(m, "GridSize");
  bind_struct<Launch, size_t, std::array<Size, 3>, unsigned, unsigned, std::vector<uint8_t>, Count,
              size_t, size_t, gpu::Mode, std::vector<std::pair<size_t, unsigned>>, size_t>(
      m, "Launch");
  bind_struct<gpu::Table, Extents, Sizes, size_t, size_t, size_t, int, float>(m, "GpuTable");
  bind_struct<gpu::ImageRows, size_t, size_t>(m, "GpuImageRows");
  bind_struct<gpu::Embed, Launch, gpu::Table, std::optional<size_t>, size_t, gpu::ImageRows>(
      m, "GpuEmbed");
  bind_struct<gpu::HashNgrams, std::vector<gpu::Table>, NgramHash, size_t>(m, "GpuHashNgrams");
  bind_struct<gpu::EmbedNgrams, Launches>(m, "GpuEmbedNgrams");
  bind_struct<gpu::Experts, Launches, Count, size_t, size_t, size_t, size_t, size_t, bool, bool,
              Launch, std::optional<Experts>>(m, "GpuExperts");
  nb::class_<gpu::GraphSegment>(m, "GraphSegment")
      .def(nb::init<decltype(gpu::GraphSegment::start), Launches>(), "start"_a.none(),
           "launches"_a);
  bind_struct<gpu::Kernel, size_t, std::string, unsigned>(m, "GpuKernel");
  nb::class_<gpu::Program>(m, "GpuProgram")
      .def(nb::init<std::vector<gpu::Kernel>, gpu::Pass, gpu::Pass, std::array<Launch, 2>,
                    std::array<size_t, 3>, size_t>())
      .def("activation_bytes", &gpu::activation_bytes)
      .def("ram_bytes", &gpu::Runtime::ram_bytes)
      .def("gpu_bytes", [](const gpu::Program&, const Storage& storage) {
        return storage.experts.size() * sizeof(gpu::Slot);
      });
}

void bind_session(nb::module_& m) {
  nb::class_<Session>(m, "GpuRuntime")
      .def(nb::init<const Context&, const gpu::Program&, const Storage&,
                    const std::vector<nb::bytes>&, Floats<1>, size_t, const Kernels&, size_t>(),
           nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("disown", [](nb::handle self) { nb::inst_set_state(self, false, false); })
      .def(
          "arrange",
          [](Session& s, size_t activation_bytes, size_t tiles, const Sizes& slots,
             size_t pinned_tiles, const Sizes& pinned_slots) {
            s->arrange(activation_bytes, tiles, slots, pinned_tiles, pinned_slots);
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def("commit_page",
           [](Session& s, size_t kind, size_t page) { s.host_side().pages(kind).commit(page); })
      .def("decommit_page",
           [](Session& s, size_t kind, size_t page) { s.host_side().pages(kind).decommit(page); })
      .def("copy_page", [](Session& s, size_t kind, size_t source,
                           size_t target) { s->copy_page(kind, source, target); })
      .def("read_page", [](Session& s, size_t kind, size_t page,
                           Page out) { s->read_page(kind, page, s.whole_page(kind, out)); })
      .def("write_page", [](Session& s, size_t kind, size_t page,
                            Page in) { s->write_page(kind, page, s.whole_page(kind, in)); })
      .def("compare_mirrors",
           [](Session& s, uint64_t bytes, const Progress& progress) {
             watched(progress,
                     [&](Watch& watch) { s.host_side().reads().mirrors().compare(bytes, watch); });
           })
      .def("load",
           [](Session& s, bool experts, const Progress& progress) {
             watched(progress, [&](Watch& watch) { s->load(experts, watch); });
           })
      .def(
          "run",
          [](Session& s, const std::vector<Span>& spans, Floats<2> logits, const Progress& progress,
             const std::optional<PickWords>& picks) {
            run_checked(s.operator->().runtime, spans, logits, progress, picks);
          },
          "spans"_a, "logits"_a.noconvert(), "progress"_a, "picks"_a.noconvert() = nb::none())
      .def("run_holding",
           [](Session& s, const std::vector<Span>& spans, bool is_draft, const Progress& progress) {
             watched(progress, [&](Watch& watch) {
               is_draft ? s->draft(spans, nullptr, watch) : s->run(spans, nullptr, watch);
             });
           })
      .def("assume_link",
           [](Session& s, double speed) { s.host_side().tiers().assume_link(speed); })
      .def("read_logits", [](Session& s, size_t row,
                             Floats<2> out) { s->read_logits(row, {out.data(), out.size()}); })
      .def("draw",
           [](Session& s, const Kernels& kernels, size_t row, const Filters& filters, uint64_t seed,
              uint64_t position) { return s->draw(kernels, row, filters, seed, position); })
      .def(
          "write_uses",
          [](Session& s, UseWords out) { write_uses(s.host_side().tiers().ram(), out); },
          "out"_a.noconvert())
      .def_prop_ro("buffered_files",
                   [](Session& s) { return s.host_side().reads().mirrors().buffered_files(); })
      .def("counters", [](Session& s) {
        gpu::Runtime& r = s.host_side();
        const auto [lookups, hits, unused_bytes] = r.tiers().ram().counts();
        const auto& [compute, up, down] = r.streams();
        return std::tuple(r.disk_bytes(), lookups, hits, unused_bytes, r.weight_bytes(), 0., 0., 0.,
                          0., r.disk_seconds(), r.seconds(),
                          compute.uploaded_bytes + up.uploaded_bytes,
                          compute.downloaded_bytes + down.downloaded_bytes, r.tiers().hits());
      });
}

}  // namespace

void bind_gpu(nb::module_& module) {
  bind_device(module);
  bind_launches(module);
  bind_session(module);
}

}  // namespace ouzel
