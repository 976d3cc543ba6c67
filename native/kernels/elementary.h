// Elementary functions that give the same bits on every system, which a C library's do not.
//
// They use only the operations that IEEE 754 rounds exactly, and are right to about 1e-15.
#pragma once

namespace ouzel::elementary {

double exp(double x);  // 0 below -708
double log(double x);
double log1p(double x);  // for x from 0 to 1

struct SineAndCosine {
  double sine, cosine;
};

SineAndCosine sin_cos(double angle);  // of at most 2^32 radians

inline float sigmoid(float x) { return float(1 / (1 + exp(-x))); }
inline float softplus(float x) { return float(x > 0 ? x + log1p(exp(-x)) : log1p(exp(x))); }

}  // namespace ouzel::elementary
