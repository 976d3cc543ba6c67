// Whether this CPU, and its operating system, can run the kernels in each folder.
//
// Only code that is built for every CPU may include this.
#pragma once

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__) && defined(_WIN32)
#include <windows.h>
#endif

namespace ouzel {

#if defined(__x86_64__)

// The builtin also asks whether the system saves the registers that a feature needs.
inline bool runs_fma() { return __builtin_cpu_supports("fma"); }

// Every CPU with AVX2 and FMA has F16C too, for which older compilers have no test.
inline bool runs_avx2() { return __builtin_cpu_supports("avx2") && runs_fma(); }

inline bool runs_avx512() {
  return runs_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vnni");
}

// Clang's builtin does not know this one. It uses the registers of AVX2.
inline bool runs_avx_vnni() {
  constexpr unsigned kLeaf = 7, kAvxVnniBit = 1 << 4;
  unsigned last_subleaf, features, b, c, d;
  return runs_avx2() && __get_cpuid_count(kLeaf, 0, &last_subleaf, &b, &c, &d) &&
         last_subleaf >= 1 && __get_cpuid_count(kLeaf, 1, &features, &b, &c, &d) &&
         (features & kAvxVnniBit);
}

#elif defined(__aarch64__)

inline bool runs_neon() {
#if defined(__linux__)
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#elif defined(__APPLE__)
  int has_it = 0;
  size_t bytes = sizeof has_it;
  return sysctlbyname("hw.optional.arm.FEAT_DotProd", &has_it, &bytes, nullptr, 0) == 0 && has_it;
#elif defined(_WIN32)
  constexpr DWORD kDotProduct = 43;  // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE, which older SDKs lack
  return IsProcessorFeaturePresent(kDotProduct);
#else
  return false;
#endif
}

#endif

}  // namespace ouzel
