// The one device, its context, and the look-up through which cuda-bindings finds every call.
#include "rig.h"
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>

namespace host_cuda {

static char primary_context;
static thread_local void *current_context;
pthread_mutex_t Lock::mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

unsigned setting(const char *name, unsigned otherwise) {
    const char *text = getenv(name);
    return text && *text ? atoi(text) : otherwise;
}

unsigned architecture() { return setting("HOST_CUDA_ARCH", 90); }
unsigned multiprocessors() { return setting("HOST_CUDA_MULTIPROCESSORS", 16); }
unsigned shared_memory_limit() { return 1024 * (architecture() >= 90 ? 227 : architecture() >= 80 ? 163 : 64); }
bool has_context() { return current_context; }

int refuse(int status, const char *format, ...) {
    char why[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    fprintf(stderr, "host-cuda: %s\n", why);
    return status;
}

template <class T, class V> static int answer(T *result, V value, int device = 0) {
    if (device) return INVALID_DEVICE;
    *result = value;
    return SUCCESS;
}

// Calls are exported under their plain names, each with its signature in CUDA 13.
API cuGetProcAddress_v2(const char *name, void **function, int, unsigned long, int *missing) {
    static void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    *function = dlsym(library, name);
    if (missing) *missing = !*function;
    return SUCCESS;
}

API cuInit(unsigned) { return SUCCESS; }
API cuDriverGetVersion(int *version) { return answer(version, 13000); }
API cuDeviceGetCount(int *count) { return answer(count, 1); }
API cuDeviceGet(int *device, int index) { return answer(device, 0, index); }
API cuDevicePrimaryCtxRetain(void **context, int device) { return answer(context, &primary_context, device); }
API cuCtxSetCurrent(void *context) { return answer(&current_context, context); }

API cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, size, "CUDA host rig (sm_%u)", architecture());
    return device ? INVALID_DEVICE : SUCCESS;
}

API cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { MULTIPROCESSORS = 16, MAJOR = 75, MINOR = 76, COOPERATIVE = 95, SHARED_OPTIN = 97, CLUSTERS = 120 };
    if (attribute == MULTIPROCESSORS) return answer(value, multiprocessors(), device);
    if (attribute == MAJOR) return answer(value, architecture() / 10, device);
    if (attribute == MINOR) return answer(value, architecture() % 10, device);
    if (attribute == COOPERATIVE) return answer(value, 1, device);
    if (attribute == SHARED_OPTIN) return answer(value, shared_memory_limit(), device);
    if (attribute == CLUSTERS) return answer(value, architecture() >= 90, device);
    return refuse(NOT_SUPPORTED, "the rig has no device attribute %d", attribute);
}

} // namespace host_cuda
