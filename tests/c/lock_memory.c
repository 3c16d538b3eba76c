/* Locks all its memory as an ordinary user, under the usual limit of 8 MB. */
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

int main(void) {
    nvtxMarkA("work");
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 << 20, 8 << 20});
    if (getuid() == 0 && setuid(65534) != 0) return 2;
    if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0) {
        perror("mlockall");
        return 1;
    }
    for (int i = 0; i < 1000000; i++) nvtxMarkA("work");
}
