#include "kernels/kernels.h"

#include <stdexcept>
#include <string>

namespace ouzel {

extern const Kernels kPortableKernels;
extern const Kernels kAvx2Kernels;

std::vector<const Kernels*> available_kernels() {
  std::vector<const Kernels*> found;
#ifdef OUZEL_X86
  // Every CPU with AVX2 and FMA has F16C too, for which older compilers have no test.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    found.push_back(&kAvx2Kernels);
  }
#endif
  found.push_back(&kPortableKernels);
  return found;
}

const WeightType& find_weight_type(const Kernels& kernels, std::string_view name) {
  for (size_t i = 0; i < kernels.weight_type_count; ++i) {
    if (kernels.weight_types[i].name == name) return kernels.weight_types[i];
  }
  throw std::invalid_argument("there is no kernel for weights of type " + std::string(name));
}

}  // namespace ouzel
