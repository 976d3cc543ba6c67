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

// These ask the CPU itself, since `__builtin_cpu_supports` is always false where Zig links.
struct Cpuid {
  explicit Cpuid(unsigned leaf, unsigned subleaf = 0) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }

  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;  // they stay zero if there is no such leaf
};

constexpr bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// Whether the system saves these registers, which are bits of XCR0, when it switches threads.
inline bool saves_registers(unsigned wanted) {
  if (!has_all(Cpuid(1).ecx, bit_OSXSAVE)) return false;
  unsigned low, high;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return has_all(low, wanted);
}

constexpr unsigned kAvxRegisters = 0x06;
#ifdef __APPLE__  // macOS starts to save the others when a thread first uses them
constexpr unsigned kAvx512Registers = kAvxRegisters;
#else
constexpr unsigned kAvx512Registers = 0xe6;
#endif

inline bool runs_fma() {
  return saves_registers(kAvxRegisters) && has_all(Cpuid(1).ecx, bit_AVX | bit_FMA);
}

inline bool runs_avx2() {
  return runs_fma() && has_all(Cpuid(1).ecx, bit_F16C) && has_all(Cpuid(7).ebx, bit_AVX2);
}

inline bool runs_avx512() {
  const Cpuid features(7);
  return runs_avx2() && saves_registers(kAvx512Registers) &&
         has_all(features.ebx, bit_AVX512F | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ) &&
         has_all(features.ecx, bit_AVX512VNNI);
}

inline bool runs_avx_vnni() {
  const unsigned last_subleaf = Cpuid(7).eax;
  return runs_avx2() && last_subleaf >= 1 && has_all(Cpuid(7, 1).eax, bit_AVXVNNI);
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
