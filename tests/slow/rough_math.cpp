// A second C library, to preload. Its elementary functions are wrong by a few parts in a million,
// so any use of one shows, where a real library's last bits might hide in rounding.
#include <dlfcn.h>

constexpr double kError = 1.000003;

#define ROUGH(type, name, parameters, arguments)                                     \
  extern "C" type name parameters {                                                  \
    static void* library = dlopen("libm.so.6", RTLD_NOW);                            \
    static auto exact = reinterpret_cast<type(*) parameters>(dlsym(library, #name)); \
    return exact arguments * kError;                                                 \
  }
#define BOTH(name)                      \
  ROUGH(double, name, (double x), (x)); \
  ROUGH(float, name##f, (float x), (x))

BOTH(exp);
BOTH(exp2);
BOTH(expm1);
BOTH(log);
BOTH(log2);
BOTH(log10);
BOTH(log1p);
BOTH(sin);
BOTH(cos);
BOTH(tan);
BOTH(tanh);
BOTH(erf);
ROUGH(double, pow, (double x, double y), (x, y));
ROUGH(float, powf, (float x, float y), (x, y));

extern "C" void sincos(double x, double* sine, double* cosine) { *sine = sin(x), *cosine = cos(x); }
extern "C" void sincosf(float x, float* sine, float* cosine) { *sine = sinf(x), *cosine = cosf(x); }
