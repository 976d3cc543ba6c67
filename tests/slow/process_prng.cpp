// Windows 10's bcryptprimitives.dll, which packages written in Rust import and Wine 8 lacks.
#include <cstddef>

extern "C" unsigned char SystemFunction036(void* buffer, unsigned long bytes);  // RtlGenRandom

extern "C" __declspec(dllexport) int ProcessPrng(void* buffer, size_t bytes) {
  return SystemFunction036(buffer, bytes);
}
