// A STAND-IN for libcuda.so that lists one sm_90 device and runs nothing. It proves nothing about hardware.
#include <stdio.h>
#include <string.h>

enum { COMPUTE_CAPABILITY_MAJOR = 75 };

static int idle() { return 0; }
static int cuDeviceGetCount(int *count) { *count = 1; return 0; }
static int cuDeviceGet(int *device, int index) { *device = index; return 0; }
static int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "NVIDIA H100"); return 0; }
static int cuDeviceGetUuid(char *uuid, int device) { memset(uuid, 1, 16); return 0; }
static int cuDriverGetVersion(int *version) { *version = 12080; return 0; }
static int cuDeviceGetAttribute(int *value, int attribute, int device) {
  *value = attribute == COMPUTE_CAPABILITY_MAJOR ? 9 : 0;
  return 0;
}

int cuGetProcAddress(const char *name, void **function) {
  *function = idle;
#define OFFER(symbol) if (!strcmp(name, #symbol)) *function = symbol;
  OFFER(cuGetProcAddress) OFFER(cuDeviceGetCount) OFFER(cuDeviceGet) OFFER(cuDeviceGetName) OFFER(cuDeviceGetUuid)
  OFFER(cuDeviceGetAttribute) OFFER(cuDriverGetVersion)
  return 0;
}
