// What native/platform uses of macOS beyond POSIX, with the values of Apple's headers.
#pragma once

#include <sys/vfs.h>

#include <cstddef>

enum { F_RDAHEAD = 45, F_NOCACHE = 48 };
enum { MNT_LOCAL = 0x1000 };
enum { MADV_FREE_REUSABLE = 7 };
enum { VM_INHERIT_NONE = 2 };
enum { MACH_PORT_NULL = 0 };
enum { SWITCH_OPTION_NONE = 0, SWITCH_OPTION_DEPRESS = 1 };
enum qos_class_t {
  QOS_CLASS_USER_INTERACTIVE = 0x21,
  QOS_CLASS_USER_INITIATED = 0x19,
  QOS_CLASS_DEFAULT = 0x15,
  QOS_CLASS_UTILITY = 0x11,
  QOS_CLASS_UNSPECIFIED = 0,
};

int minherit(void* start, size_t bytes, int inheritance);
int thread_switch(unsigned thread, int option, unsigned milliseconds);
qos_class_t qos_class_self();
int pthread_set_qos_class_self_np(qos_class_t quality, int relative_priority);
