// What the source files of the module ouzel._native share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "runtime/step.h"

namespace nb = nanobind;

namespace ouzel {

template <size_t kRank>
using Floats = nb::ndarray<float, nb::ndim<kRank>, nb::c_contig, nb::device::cpu>;
// [rows, layers, top k, the three fields of a Pick]
using PickWords = nb::ndarray<int32_t, nb::shape<-1, -1, -1, 3>, nb::c_contig, nb::device::cpu>;
using Progress = nb::typed<nb::callable, void(double)>;

// Binds a struct that Python builds from its fields, in order.
template <class T, class... Fields>
void bind_struct(nb::module_& module, const char* name) {
  nb::class_<T>(module, name).def(nb::init<Fields...>());
}

// Runs `work` without the GIL, taking it back only to look for Ctrl-C and to report progress.
auto watched(const Progress& progress, const auto& work) {
  Watch watch([&](double share) {
    nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    progress(share);
  });
  nb::gil_scoped_release released;
  return work(watch);
}

inline void check_logits(const std::vector<Span>& spans, Floats<2> logits, size_t vocabulary) {
  size_t outputs = 0;
  for (const Span& span : spans) outputs += span.outputs;
  if (logits.shape(0) != outputs || logits.shape(1) != vocabulary) {
    throw std::invalid_argument("logits must be [output rows, vocabulary]");
  }
}

// Calls `run` on the CPU's or the GPU's runtime, after checking the arrays' shapes.
void run_checked(auto& runtime, const std::vector<Span>& spans, Floats<2> logits,
                 const Progress& progress, const std::optional<PickWords>& picks) {
  check_logits(spans, logits, runtime.vocabulary());
  size_t rows = 0;
  for (const Span& span : spans) rows += span.tokens.size();
  Routes routes;
  if (picks) {
    if (picks->shape(0) != rows) throw std::invalid_argument("picks must have the step's rows");
    routes = {reinterpret_cast<Pick*>(picks->data()), picks->shape(1), picks->shape(2)};
  }
  watched(progress, [&](Watch& watch) { runtime.run(spans, logits.data(), watch, routes); });
}

using UseWords = nb::ndarray<uint32_t, nb::shape<3, -1>, nb::device::cpu>;

// Writes each expert's (is cached, hits, misses), for the live view.
inline void write_uses(const ExpertCache& experts, UseWords out) {
  const auto uses = experts.uses();
  if (out.shape(1) != uses.size()) throw std::invalid_argument("out must be [3, experts]");
  for (size_t i = 0; i < uses.size(); ++i) {
    out(0, i) = uses[i].has_slot || uses[i].is_on_gpu;
    out(1, i) = uses[i].hits, out(2, i) = uses[i].misses;
  }
}

void bind_gpu(nb::module_& module);
void bind_offload(nb::module_& module);
void bind_text(nb::module_& module);
void bind_vision(nb::module_& module);

}  // namespace ouzel
