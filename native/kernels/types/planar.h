// The weight types whose scales lie apart from their codes. Each also has decode_row, which puts
// a column in each lane.
#pragma once

#include "kernels/types/affine.h"
#include "kernels/types/minifloats.h"
#include "kernels/types/nvfp4.h"

namespace ouzel {

using PlanarTypes =
    TypeList<Affine<2>, Affine<3>, Affine<4>, Affine<5>, Affine<6>, Affine<8>, Fp8, Fp4, Fp4By16>;

}  // namespace ouzel
