// Our elementary functions against the C library's.
#include "kernels/elementary.h"

#include <cmath>

#include "tests/check.h"

namespace ouzel::test {

TEST(elementary_functions_are_right_to_double_precision) {
  std::mt19937 random(1);
  const auto uniform = [&](double limit) {
    return std::uniform_real_distribution<double>(-limit, limit)(random);
  };
  const auto is_close = [](double value, double exact) {
    return std::abs(value - exact) <= 2e-15 * std::abs(exact);
  };
  for (int i = 0; i < 5000; ++i) {
    const double x = uniform(i % 2 ? 700 : 1), small = std::exp(-std::abs(x));
    CHECK(is_close(elementary::exp(x), std::exp(x)));
    CHECK(is_close(elementary::log(std::exp(x)), std::log(std::exp(x))));
    CHECK(is_close(elementary::log1p(small), std::log1p(small)));
    const double angle = float(uniform(i % 2 ? 0x1p31 : 10));
    const auto [sine, cosine] = elementary::sin_cos(angle);
    const double error = i % 2 ? 1e-9 : 1e-15;  // some libraries reduce large angles roughly
    CHECK(std::abs(sine - std::sin(angle)) < error && std::abs(cosine - std::cos(angle)) < error);
  }
}

TEST(elementary_functions_are_exact_at_their_ends) {
  CHECK(elementary::exp(0) == 1 && elementary::log(1) == 0 && elementary::sin_cos(0).cosine == 1);
  CHECK(elementary::exp(-INFINITY) == 0 && elementary::exp(1000) == INFINITY);
  CHECK(elementary::log(0) == -INFINITY && elementary::log(INFINITY) == INFINITY);
  CHECK(elementary::softplus(-INFINITY) == 0 && elementary::softplus(1e30f) == 1e30f);
  CHECK(elementary::sigmoid(-INFINITY) == 0 && elementary::sigmoid(INFINITY) == 1);
  CHECK(std::isnan(elementary::exp(NAN)) && std::isnan(elementary::log(NAN)));
  CHECK(std::isnan(elementary::log(-1)) && std::isnan(elementary::softplus(NAN)));
}

}  // namespace ouzel::test
