/* A tool on NVIDIA's headers that prints events, indented by depth, on standard error. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#ifdef _WIN32
#include <windows.h>
#define THREAD_ID GetCurrentThreadId()
#else
#include <sys/syscall.h>
#include <unistd.h>
#define THREAD_ID (uint32_t) syscall(SYS_gettid)
#endif

static int depth;

static void show(const char *what, const nvtxEventAttributes_t *event) {
  fprintf(stderr, "%*s%s %s", depth, "", what, event->message.ascii);
  if (event->colorType == NVTX_COLOR_ARGB) fprintf(stderr, " color %x", event->color);
  if (event->payloadType == NVTX_PAYLOAD_TYPE_UNSIGNED_INT64) fprintf(stderr, " payload %llu", (unsigned long long)event->payload.ullValue);
  fputc('\n', stderr);
}

static int NVTX_API push(const nvtxEventAttributes_t *event) { show("push", event); return depth++; }
static int NVTX_API pop(void) { fprintf(stderr, "%*spop\n", --depth, ""); return depth; }
static nvtxRangeId_t NVTX_API start(const nvtxEventAttributes_t *event) { show("start", event); return 0x123456789abcdef0; }
static void NVTX_API end(nvtxRangeId_t id) { fprintf(stderr, "%*send %llx\n", depth, "", (unsigned long long)id); }

static void NVTX_API name_thread(uint32_t id, const char *name) {
  fprintf(stderr, "thread %s is %s\n", name, id == THREAD_ID ? "the caller" : "another");
}

static void NVTX_API mark_wide(const wchar_t *text) {
  fprintf(stderr, "%*smark", depth, "");
  for (; *text; text++) {
    unsigned code = *text;
    if (sizeof *text == 2 && code >> 10 == 0x36) code = 0x10000 + ((code & 1023) << 10) + (*++text & 1023);
    fprintf(stderr, " U+%X", code);
  }
  fputc('\n', stderr);
}

NVTX_DYNAMIC_EXPORT int NVTX_API InitializeInjectionNvtx2(NvtxGetExportTableFunc_t tables) {
  const NvtxExportTableCallbacks *callbacks = tables(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable table;
  unsigned size;
  if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size) || size != NVTX_CBID_CORE_SIZE) return 0;
  *table[NVTX_CBID_CORE_RangePushEx] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
  *table[NVTX_CBID_CORE_RangeStartEx] = (NvtxFunctionPointer)start;
  *table[NVTX_CBID_CORE_RangeEnd] = (NvtxFunctionPointer)end;
  *table[NVTX_CBID_CORE_NameOsThreadA] = (NvtxFunctionPointer)name_thread;
  *table[NVTX_CBID_CORE_MarkW] = (NvtxFunctionPointer)mark_wide;
  return 1;
}

NvtxInitializeInjectionNvtxFunc_t InitializeInjectionNvtx2_fnptr = InitializeInjectionNvtx2;
