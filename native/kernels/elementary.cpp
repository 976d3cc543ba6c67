#include "kernels/elementary.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace ouzel::elementary {
namespace {

constexpr auto kInverseFactorials = [] {
  std::array<double, 18> terms = {1};
  double factorial = 1;
  for (size_t i = 1; i < terms.size(); ++i) terms[i] = 1 / (factorial *= double(i));
  return terms;
}();

// An integer, as a double and as its lowest bits.
struct Nearest {
  explicit Nearest(double x)
      : value(x + kRounder - kRounder), bits(std::bit_cast<uint64_t>(x + kRounder)) {}

  static constexpr double kRounder = 0x1.8p52;  // adding it leaves no room for a fraction
  double value;
  uint64_t bits;
};

// The sum of x^k / (2k + first)!. For x = -r^2 it is cos(r) if `first` is 0, and sin(r) / r if 1.
double half_of_series(double x, size_t first) {
  double sum = 0;
  for (size_t k = kInverseFactorials.size() / 2; k-- > 0;) {
    sum = sum * x + kInverseFactorials[2 * k + first];
  }
  return sum;
}

// log((1 + s) / (1 - s)), for s up to a third.
double log_of_ratio(double s) {
  double sum = 0;
#pragma GCC unroll 16
  for (int power = 31; power > 0; power -= 2) sum = sum * (s * s) + 1. / power;
  return 2 * s * sum;
}

}  // namespace

double exp(double x) {
  if (x < -708) return 0;
  if (x > 709) return INFINITY;
  const Nearest twos(x * std::numbers::log2e);
  // ln 2 is in two parts, of which the first is short enough to be multiplied exactly.
  const double rest = x - twos.value * 0x1.62e42feep-1 - twos.value * 0x1.a39ef35793c76p-33;
  const double series = half_of_series(rest * rest, 0) + rest * half_of_series(rest * rest, 1);
  return series * std::bit_cast<double>((twos.bits + 1023) << 52);
}

double log(double x) {
  if (x == 0) return -INFINITY;
  if (!(x > 0 && x < INFINITY)) return x < 0 ? NAN : x;
  int twos;
  double rest = std::frexp(x, &twos);
  if (rest < std::numbers::sqrt2 / 2) rest *= 2, --twos;
  return twos * std::numbers::ln2 + log_of_ratio((rest - 1) / (rest + 1));
}

double log1p(double x) { return log_of_ratio(x / (2 + x)); }

SineAndCosine sin_cos(double angle) {
  const Nearest quarters(angle * (2 * std::numbers::inv_pi));
  double rest = angle;
  for (double part_of_quarter : {0x1.921fbp0, 0x5.4442p-24, 0xd.18469898cc5p-44}) {
    rest -= quarters.value * part_of_quarter;
  }
  SineAndCosine result = {rest * half_of_series(-rest * rest, 1), half_of_series(-rest * rest, 0)};
  if (quarters.bits & 1) result = {result.cosine, -result.sine};
  return quarters.bits & 2 ? SineAndCosine{-result.sine, -result.cosine} : result;
}

}  // namespace ouzel::elementary
