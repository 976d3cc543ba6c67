#include "offload/gpu.h"
namespace ouzel::offload {
std::unique_ptr<Gpu> open_metal(const std::vector<std::string>&) {
  throw Failure("Metal needs a Mac");
}
}  // namespace ouzel::offload
