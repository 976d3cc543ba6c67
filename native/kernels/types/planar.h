// The weight types whose scales lie apart from their codes. Each also has decode_row, which puts
// a column in each lane.
#pragma once

#include "kernels/types/affine.h"
#include "kernels/types/minifloats.h"

namespace ouzel {

using PlanarTypes = TypeList<Affine<4>, Affine<8>, Fp8, Fp4>;

}  // namespace ouzel
