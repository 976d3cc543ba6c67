// Keeps clear of the numbers on which GPUs differ from a CPU: subnormals, infinities and NaNs.
//
// Every scale, query, key and value is tested by its bits: it must be zero, or between 2^-32 and
// 2^32. That makes it a multiple of 2^-55. A softmax weight is zero below e^-32, which makes it a
// multiple of 2^-70. So a sum of their products is a multiple of 2^-126, and never subnormal. A task
// that meets any other number is declined, and the CPU does it.

static bool has_met_hazard = false;  // in this thread

// Whether a magnitude is below 2^low, or not below 2^high.
bool is_outside(uint bits, int low, int high) {
  return (bits >> 23 & 255) - uint(127 + low) >= uint(high - low);
}

void require_within(uint bits, int low, int high) {
  has_met_hazard |= (bits << 1 != 0) & is_outside(bits, low, high);
}

float safe_float(uint bits) {
  require_within(bits, -32, 32);
  return asfloat(bits);
}

float4 safe_floats(uint4 bits) {
  return float4(safe_float(bits.x), safe_float(bits.y), safe_float(bits.z), safe_float(bits.w));
}

// The float16 in the low half. A GPU's own conversion may flush those that are subnormal.
float safe_half(uint bits) {
  const uint magnitude = bits & 0x7fff;
  has_met_hazard |= magnitude >= 0x7c00;
  const uint subnormal = asuint(float(magnitude) * asfloat(0x33800000));  // times 2^-24
  const uint normal = (magnitude << 13) + (112 << 23);
  return asfloat((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

// A sum of attention times a factor of at most 1. It must remain a multiple of 2^-126.
float safe_shrink(float sum, float factor) {
  const float shrunk = sum * factor;
  has_met_hazard |= (sum != 0) & (factor != 0) & is_outside(asuint(shrunk), -103, 128);
  return shrunk;
}

uint4 load_words(uint64_t address) { return loadAligned<16>((uint4*)address); }
