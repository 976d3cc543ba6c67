// The weight types whose scales lie apart from their codes.
#pragma once

#include "kernels/types/affine.h"

namespace ouzel {

using PlanarTypes = TypeList<Affine<4>, Affine<8>>;

}  // namespace ouzel
