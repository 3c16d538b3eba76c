/* Linked with -static. Its first NVTX call is on a thread of its own. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>

static void *work(void *nothing) {
    nvtxMarkA("work");
    return nothing;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    puts("survived");
}
