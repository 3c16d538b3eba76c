/* A range that sleeps inside an inlined function. The tests know its line numbers. */
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

static volatile int naps;

static inline __attribute__((always_inline)) void nap(void) { usleep(500000); }

static __attribute__((noinline)) void wait_for_key(void) { nap(), naps++; }

int main(void) {
    nvtxRangePushA("request");
    wait_for_key();
    nvtxRangePop();
}
