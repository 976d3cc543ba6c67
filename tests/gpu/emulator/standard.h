// The standard headers of device.cuh, which are compiled once for all modules.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>
