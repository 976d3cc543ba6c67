#include "kernels/kernels.h"

#include <stdexcept>
#include <string>

#include "kernels/cpu.h"

namespace ouzel {

extern const Kernels kAvx512Kernels, kAvxVnniKernels, kAvx2Kernels, kNeonKernels, kPortableKernels,
    kFusedPortableKernels;

#ifdef OUZEL_SIMDE
constexpr bool kEmulatesVnni = true;
#else
[[maybe_unused]] constexpr bool kEmulatesVnni = false;
#endif

static std::vector<const Kernels*> detect_kernels() {
  std::vector<const Kernels*> found;
#ifdef OUZEL_AVX512
  if (kEmulatesVnni ? runs_avx2() : runs_avx512()) found.push_back(&kAvx512Kernels);
#endif
#ifdef OUZEL_AVX_VNNI
  if (kEmulatesVnni ? runs_avx2() : runs_avx_vnni()) found.push_back(&kAvxVnniKernels);
#endif
#ifdef OUZEL_AVX2
  if (runs_avx2()) found.push_back(&kAvx2Kernels);
#endif
#ifdef OUZEL_NEON
  if (runs_neon()) found.push_back(&kNeonKernels);
#endif
  found.push_back(&kPortableKernels);
#ifdef OUZEL_FUSED
  if (runs_fma()) found.back() = &kFusedPortableKernels;
#endif
  return found;
}

std::vector<const Kernels*> available_kernels() {
  static const auto found = detect_kernels();  // a virtual machine is slow to answer CPUID
  return found;
}

const WeightType& find_weight_type(const Kernels& kernels, std::string_view name) {
  for (size_t i = 0; i < kernels.weight_type_count; ++i) {
    if (kernels.weight_types[i].name == name) return kernels.weight_types[i];
  }
  throw std::invalid_argument("there is no kernel for weights of type " + std::string(name));
}

}  // namespace ouzel
