/* The program that benches/tables.py gives to `nvtx-record diff`. Its argument names a regression. */
#include <nvtx3/nvToolsExt.h>
#include <string.h>
#include <unistd.h>

static void compute(const char *name, long turns) {
    nvtxRangePushA(name);
    for (unsigned long sum = 1; turns--;) {
        sum = sum * 31 + 7;
        __asm__ volatile("" : "+r"(sum));
    }
    nvtxRangePop();
}

int main(int argc, char **argv) {
    const char *regression = argc > 1 ? argv[1] : "";
    nvtxRangePushA("all");
    for (int turn = 0; turn < 200; turn++) {
        nvtxRangePushA("sleep");
        usleep(!strcmp(regression, "tail") && turn % 40 == 0 ? 50000 : 1000);
        nvtxRangePop();
        for (int part = 0; part < 10; part++) compute("short", strcmp(regression, "median") ? 30000 : 60000);
        if (turn % 40 == 0) compute("long", 10000000);
    }
    nvtxRangePop();
}
