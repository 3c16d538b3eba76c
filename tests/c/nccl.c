/* Calls NCCL with no communicator and no GPU. Each call fails, but is annotated first. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>

enum { FLOAT32 = 7, FLOAT64 = 8, INT8 = 0, SUM = 0, MAX = 2 };
typedef int Reduce(const void *, void *, size_t, int, int, void *, void *);
typedef int Gather(const void *, void *, size_t, int, void *, void *);
typedef int Send(const void *, size_t, int, int, void *, void *);

int main(int count, char **words) {
    void *nccl = count == 2 ? dlopen(words[1], RTLD_NOW) : NULL;
    if (!nccl) return fprintf(stderr, "usage: nccl LIBRARY (%s)\n", dlerror()), 2;
    for (int round = 1; round <= 2; round++) {
        ((Reduce *)dlsym(nccl, "ncclAllReduce"))(NULL, NULL, 1000 * round, FLOAT32, MAX, NULL, NULL);
        ((Reduce *)dlsym(nccl, "ncclReduceScatter"))(NULL, NULL, 64, FLOAT64, SUM, NULL, NULL);
        ((Reduce *)dlsym(nccl, "ncclBroadcast"))(NULL, NULL, 5, INT8, 3, NULL, NULL);
        ((Gather *)dlsym(nccl, "ncclAllGather"))(NULL, NULL, 7, FLOAT32, NULL, NULL);
        ((Send *)dlsym(nccl, "ncclSend"))(NULL, 9, FLOAT64, 2, NULL, NULL);
        ((Send *)dlsym(nccl, "ncclRecv"))(NULL, 11, INT8, 1, NULL, NULL);
    }
}
