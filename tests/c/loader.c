/* Loads an nvToolsExt library and calls nvtxInitialize(NULL), as Julia's ccall does. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#ifdef _WIN32
#include <windows.h>
#define OPEN(path) LoadLibraryA(path)
#define FIND GetProcAddress
#else
#include <dlfcn.h>
#define OPEN(path) dlopen(path, RTLD_NOW)
#define FIND dlsym
#endif
#define CALL(name) ((__typeof__(&name))(void (*)(void))FIND(library, #name))

int main(int count, char **arguments) {
  void *library = count == 2 ? OPEN(arguments[1]) : NULL;
  if (!library) return 1;
  CALL(nvtxInitialize)(NULL);
  CALL(nvtxRangePushA)("loaded");
  printf("%d\n", CALL(nvtxRangePop)());
}
