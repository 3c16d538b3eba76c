/* The cases on NVIDIA's C headers, with the command line and output of src/harness.rs. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <x86intrin.h>

__attribute__((noipa)) static void work(long i) { __asm__ volatile("" : : "r"(i)); }

#define FORMATTED char name[32]; snprintf(name, sizeof name, "batch %ld", i)
#define RANGE(name) nvtxRangeId_t id = nvtxRangeStartA(name); work(i); nvtxRangeEnd(id)
#define SCOPE(name) nvtxRangePushA(name); work(i); nvtxRangePop()
#define CASE(label, turn) if (!strcmp(which, label)) { for (long i = 0; i < count; i++) { turn; } return; }

long site_empty(long i) { work(i); return i; }
long site_literal(long i) { RANGE("kernel"); return i; }
long site_format(long i) { FORMATTED; RANGE(name); return i; }

static void *short_life(void *i_) { long i = (long)i_; SCOPE("kernel"); return NULL; }

static char names[1000][24];
static nvtxStringHandle_t kernel;

static void push(nvtxStringHandle_t name, int payload_type, long payload) {
  nvtxEventAttributes_t event = {NVTX_VERSION, sizeof event, .payloadType = payload_type, .payload.llValue = payload,
                                 .messageType = NVTX_MESSAGE_TYPE_REGISTERED, .message.registered = name};
  nvtxRangePushEx(&event);
}

__attribute__((noipa)) static void run(const char *which, long count) {
  pthread_t thread;
  CASE("empty", work(i))
  CASE("range-literal", RANGE("kernel"))
  CASE("range-format", FORMATTED; RANGE(name))
  CASE("scope-literal", SCOPE("kernel"))
  CASE("scope-format", FORMATTED; SCOPE(name))
  CASE("clock", work(__rdtsc()); work(__rdtsc()))
  CASE("scope-number", push(kernel, NVTX_PAYLOAD_TYPE_INT64, i); work(i); nvtxRangePop())
  CASE("scope-text-names", SCOPE(names[i % 1000]))
  CASE("threads", pthread_create(&thread, NULL, short_life, NULL); pthread_join(thread, NULL))
  abort();
}

static char **arguments;
static void *run_thread(void *count) { run(arguments[1], (long)count); return NULL; }

int main(int argc, char **argv) {
  long count = atol(argv[2]), peak = 0;
  struct timespec start, end;
  pthread_t second;
  int two = argc > 3 && atoi(argv[3]) == 2;
  arguments = argv;
  for (int i = 0; i < 1000; i++) snprintf(names[i], sizeof names[i], "layer %d forward", i);
  kernel = nvtxDomainRegisterStringA(NULL, "kernel");
  run(argv[1], 100);
  clock_gettime(CLOCK_MONOTONIC, &start);
  if (two) pthread_create(&second, NULL, run_thread, (void *)count);
  run(argv[1], count);
  if (two) pthread_join(second, NULL);
  clock_gettime(CLOCK_MONOTONIC, &end);
  char line[256];
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &peak);
  printf("result %f %ld\n", ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / count, peak);
}
