// A STAND-IN for libamdhip64.so, on which IREE's real tools run with no GPU. It proves nothing about hardware.
//
// It has four devices with host memory. The environment says how it behaves:
//   STAND_IN_CHIP      the architecture; gfx942 by default
//   STAND_IN_KERNELS   "multiply": every kernel multiplies two vectors of four floats; "rejected": none loads;
//                      by default, kernels do nothing
//   STAND_IN_LAUNCHES  a file that gets the device's number at each launch
//   STAND_IN_LIFETIME  after this many launches, kernels do nothing
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  char name[256];
  size_t global_memory, shared_memory;
  int registers, warp_size, launch_limits[7], clocks_and_bus[3];
  size_t constant_memory;
  int major, minor, others[10];
  size_t shared_memory_per_unit;
  int more[3];
  char architecture[256];
} Properties;

static int opened_device;

static const char *setting(const char *name, const char *fallback) { return getenv(name) ?: fallback; }
static int kernels_are(const char *kind) { return !strcmp(setting("STAND_IN_KERNELS", ""), kind); }

int hipGetDeviceCount(int *count) { *count = 4; return 0; }
int hipDeviceGet(int *device, int index) { *device = index; return 0; }
int hipDeviceGetName(char *name, int size, int device) { snprintf(name, size, "AMD Instinct MI300X"); return 0; }
int hipDeviceGetUuid(char *uuid, int device) { memset(uuid, 0x30 + device, 16); return 0; }
int hipDeviceGetAttribute(int *value, int attribute, int device) { *value = 65536; return 0; }
int hipDevicePrimaryCtxRetain(void **context, int device) { opened_device = device; *context = malloc(8); return 0; }
int hipFuncGetAttribute(int *value) { *value = 0; return 0; }
int hipHostGetDevicePointer(void **device, void *host) { *device = host; return 0; }
int hipLaunchHostFunc(void *stream, void (*function)(void *), void *argument) { function(argument); return 0; }
int hipModuleLoadDataEx(void **module) { *module = malloc(8); return kernels_are("rejected") ? 209 : 0; }
const char *hipGetErrorName(int code) { return code == 209 ? "hipErrorNoBinaryForGpu" : "hipErrorUnknown"; }
const char *hipGetErrorString(int code) { return code == 209 ? "no kernel image is available" : "unknown"; }

int hipGetDeviceProperties(Properties *properties, int device) {
  *properties = (Properties){.major = 9, .minor = 4, .warp_size = 64};
  sprintf(properties->architecture, "%s:sramecc+:xnack-", setting("STAND_IN_CHIP", "gfx942"));
  return 0;
}

int hipModuleLaunchKernel(void *function, int grid_x, int grid_y, int grid_z, int block_x, int block_y, int block_z,
                          int shared_bytes, void *stream, float ***buffers) {
  FILE *log = fopen(setting("STAND_IN_LAUNCHES", "/dev/null"), "a");
  fprintf(log, "%d", opened_device);
  long launches = ftell(log);
  fclose(log);
  if (kernels_are("multiply") && launches <= atol(setting("STAND_IN_LIFETIME", "1000000")))
    for (int i = 0; i < 4; i++) (*buffers[2])[i] = (*buffers[0])[i] * (*buffers[1])[i];
  return 0;
}

#define CREATES(name) int name(void **handle) { *handle = malloc(8); return 0; }
CREATES(hipCtxGetCurrent) CREATES(hipEventCreate) CREATES(hipEventCreateWithFlags) CREATES(hipMemPoolCreate)
CREATES(hipModuleGetFunction) CREATES(hipStreamCreateWithFlags)

#define ALLOCATES(name) \
  int name(void **memory, size_t size) { *memory = memset(aligned_alloc(256, (size + 511) / 256 * 256), 0, size); return 0; }
ALLOCATES(hipHostMalloc) ALLOCATES(hipMalloc) ALLOCATES(hipMallocAsync) ALLOCATES(hipMallocFromPoolAsync)
ALLOCATES(hipMallocManaged)

#define COPIES(name) int name(void *target, void *source, size_t size) { memmove(target, source, size); return 0; }
COPIES(hipMemcpy) COPIES(hipMemcpyAsync) COPIES(hipMemcpyHtoDAsync)

#define IDLES(name) int name() { return 0; }
IDLES(hipCtxPopCurrent) IDLES(hipCtxPushCurrent) IDLES(hipCtxSetCurrent) IDLES(hipDeviceCanAccessPeer)
IDLES(hipDeviceEnablePeerAccess) IDLES(hipDevicePrimaryCtxRelease) IDLES(hipDrvGraphAddMemcpyNode)
IDLES(hipEventDestroy) IDLES(hipEventElapsedTime) IDLES(hipEventQuery) IDLES(hipEventRecord)
IDLES(hipEventSynchronize) IDLES(hipFree) IDLES(hipFreeAsync) IDLES(hipFuncSetAttribute) IDLES(hipGetLastError)
IDLES(hipGraphAddEmptyNode) IDLES(hipGraphAddEventRecordNode) IDLES(hipGraphAddKernelNode)
IDLES(hipGraphAddMemsetNode) IDLES(hipGraphCreate) IDLES(hipGraphDestroy) IDLES(hipGraphExecDestroy)
IDLES(hipGraphInstantiate) IDLES(hipGraphLaunch) IDLES(hipHostFree) IDLES(hipHostRegister) IDLES(hipHostUnregister)
IDLES(hipInit) IDLES(hipLaunchKernel) IDLES(hipMemPoolDestroy) IDLES(hipMemPoolGetAttribute)
IDLES(hipMemPoolSetAttribute) IDLES(hipMemPoolTrimTo) IDLES(hipMemPrefetchAsync) IDLES(hipMemset)
IDLES(hipMemsetAsync) IDLES(hipMemsetD16Async) IDLES(hipMemsetD32Async) IDLES(hipMemsetD8Async)
IDLES(hipModuleGetGlobal) IDLES(hipModuleLoadData) IDLES(hipModuleUnload) IDLES(hipSetDevice) IDLES(hipStreamDestroy)
IDLES(hipStreamSynchronize) IDLES(hipStreamWaitEvent)
