// A compiler can build Ouzel if it compiles and links this.
#include <atomic>
#include <thread>

#if defined(_MSC_VER) || !defined(__GNUC__)
#error "The kernels need the vector extensions of GCC or Clang"
#elif defined(__clang__) ? __clang_major__ < 16 : __GNUC__ < 12
#error "The compiler is older than GCC 12 or Clang 16"
#elif defined(_LIBCPP_VERSION) ? _LIBCPP_VERSION < 160000 : _GLIBCXX_RELEASE < 12
#error "The standard library is older than libstdc++ 12 or libc++ 16"
#endif

// Some builds of MinGW have no threads, and some systems cannot wait on an atomic.
int main(int count, char**) {
  std::atomic<int> value = count;
  value.wait(0);
  return std::thread::hardware_concurrency();
}
