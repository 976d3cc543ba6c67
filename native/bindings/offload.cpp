// The part of ouzel._native that lets a Vulkan or Metal GPU help the CPU.
#include "offload/offload.h"

#include <nanobind/stl/map.h>

#include "bindings/common.h"

namespace ouzel {

void bind_offload(nb::module_& m) {
  using namespace offload;
  const nb::exception<Failure> failure(m, "OffloadFailure");
  nb::exception<Difference>(m, "OffloadDifference", failure);
  bind_struct<Settings, size_t, bool, bool, double>(m, "OffloadSettings");

  nb::class_<Gpu>(m, "OffloadGpu")
      .def_static("vulkan",
                  [](const std::string& loader) { return std::shared_ptr(open_vulkan(loader)); })
      .def_static("metal",
                  [](const std::vector<std::string>& libraries) {
                    return std::shared_ptr(open_metal(libraries));
                  })
      .def("facts", [](const Gpu& gpu) {
        const Facts& facts = gpu.facts;
        return std::tuple(facts.name, facts.driver, facts.is_software, facts.is_unified,
                          facts.has_integer_dot, facts.own_bytes);
      });

  using Books = std::map<std::string, nb::bytes>;
  nb::class_<Offload>(m, "Offload")
      .def("__init__",
           [](Offload* self, std::shared_ptr<Gpu> gpu, Settings settings, const Books& books) {
             Codebooks copies;
             for (const auto& [name, book] : books) copies[name].assign(book.c_str(), book.size());
             new (self) Offload(std::move(gpu), settings, std::move(copies));
           })
      .def("add_kernel",
           [](Offload& offload, std::string_view name, nb::bytes code) {
             const size_t kernel = std::ranges::find(kKernelNames, name) - kKernelNames;
             if (kernel == kKernels) throw std::invalid_argument("there is no such kernel");
             offload.add_kernel(Kernel(kernel), {code.c_str(), code.size()});
           })
      .def("counts", [](const Offload& offload) {
        const auto [gpu, claimed, declined, uploaded_bytes, waited_seconds] = offload.counts();
        return std::tuple(gpu, claimed, declined, uploaded_bytes, waited_seconds);
      });
}

}  // namespace ouzel
