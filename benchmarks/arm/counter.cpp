// A plugin for qemu. When a thread asks for its parent's id, this prints how many instructions that
// thread has executed so far.
#include <cinttypes>
#include <cstddef>
#include <cstdio>

// Distributions do not install qemu's header, so these are the few declarations that are needed.
extern "C" {
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t, void* block));
void qemu_plugin_register_vcpu_tb_exec_cb(void* block, void (*)(unsigned, void*), int, void* data);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id,
                                              void (*)(uint64_t, unsigned, int64_t, int64_t));
size_t qemu_plugin_tb_n_insns(const void* block);

int qemu_plugin_version = 1;
}

namespace {

constexpr int64_t kGetParentId = 173;
thread_local uint64_t executed = 0;

void count(unsigned, void* instructions) { executed += reinterpret_cast<uintptr_t>(instructions); }

void translate(uint64_t, void* block) {
  void* instructions = reinterpret_cast<void*>(qemu_plugin_tb_n_insns(block));
  qemu_plugin_register_vcpu_tb_exec_cb(block, count, 0, instructions);
}

void report(uint64_t, unsigned, int64_t call, int64_t) {
  if (call == kGetParentId) dprintf(1, "%" PRIu64 "\n", executed);
}

}  // namespace

extern "C" int qemu_plugin_install(uint64_t id, const void*, int, char**) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
  qemu_plugin_register_vcpu_syscall_ret_cb(id, report);
  return 0;
}
