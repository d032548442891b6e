/* The devices: which one a thread uses, and what they say about themselves. */
#include "rig.h"
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
int take_lock(void) { return pthread_mutex_lock(&lock); }
void drop_lock(int *unused) { pthread_mutex_unlock(&lock); }

__thread int current_device;
static int device_count(void) { return strict ? 2 : 1; }

int hipInit(unsigned flags) { return OK; }
int hipGetDevice(int *id) {
    *id = current_device;
    return OK;
}
int hipSetDevice(int id) {
    if (id < 0 || id >= device_count()) return INVALID_DEVICE;
    current_device = id;
    return OK;
}
int hipGetDeviceCount(int *n) {
    *n = device_count();
    return OK;
}
int hipRuntimeGetVersion(int *v) {
    *v = 60443484;
    return OK;
}
int hipDriverGetVersion(int *v) { return hipRuntimeGetVersion(v); }
int hipGetLastError(void) { return OK; }
int hipDeviceTotalMem(size_t *n, int id) {
    *n = DEVICE_BYTES;
    return OK;
}
int hipMemGetInfo(size_t *free_, size_t *total) {
    *free_ = *total = DEVICE_BYTES;
    return OK;
}
const char *hipGetErrorString(int e) {
    return e == OUT_OF_MEMORY ? "out of memory" : e ? "host runtime error" : "no error";
}
const char *hipGetErrorName(int e) {
    return e == OUT_OF_MEMORY    ? "hipErrorOutOfMemory"
           : e == LAUNCH_FAILURE ? "hipErrorLaunchFailure"
           : e                   ? "hipErrorInvalidValue"
                                 : "hipSuccess";
}
int hipDeviceGetName(char *name, int len, int id) {
    snprintf(name, len, "host CPU");
    return OK;
}
int hipDeviceGetAttribute(int *v, int attr, int id) {
    /* 63 compute units, 74 shared memory a block, 87 warp size, 29 grid limit */
    *v = attr == 63 ? 4 : attr == 74 ? 65536 : attr == 87 ? 64 : attr == 29 ? INT32_MAX : 0;
    return OK;
}
int hipGetDevicePropertiesR0600(char *p, int id) { /* offsets of hipDeviceProp_t in HIP 6 */
    memset(p, 0, 1472);
    strcpy(p, "host CPU");
    *(size_t *)(p + 288) = DEVICE_BYTES;
    *(size_t *)(p + 296) = 65536;
    *(int *)(p + 308) = 64;
    *(int *)(p + 320) = 1024;
    *(int *)(p + 388) = 4;
    strcpy(p + 1160, "gfx90a");
    return OK;
}
