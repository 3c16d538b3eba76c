// A client on NVIDIA's C++ header.
#include <nvtx3/nvtx3.hpp>

struct library { static constexpr char const *name = "c++"; };

static void function() { NVTX3_FUNC_RANGE_IN(library); }

int main() {
  nvtx3::scoped_range range{"scoped", nvtx3::rgb{1, 2, 3}, nvtx3::payload{7}};
  function();
}
