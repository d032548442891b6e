// The devices, their contexts, and the look-up through which cuda-bindings finds every call.
#include "rig.h"
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <vector>

namespace host_cuda {

constexpr unsigned MOST_DEVICES = 8;
static char primary_contexts[MOST_DEVICES];
static thread_local char *current_context;
static thread_local std::vector<char *> contexts_below; // what cuCtxPopCurrent goes back to
pthread_mutex_t Lock::mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

unsigned setting(const char *name, unsigned otherwise) {
    const char *text = getenv(name);
    return text && *text ? atoi(text) : otherwise;
}

unsigned architecture() { return setting("HOST_CUDA_ARCH", 90); }
unsigned multiprocessors() { return setting("HOST_CUDA_MULTIPROCESSORS", 16); }
unsigned shared_memory_limit() { return 1024 * (architecture() >= 90 ? 227 : architecture() >= 80 ? 163 : 64); }
unsigned driver_version() { return setting("HOST_CUDA_DRIVER", CUDA_VERSION); }
bool has_context() { return current_context; }
static unsigned device_count() { return std::min(setting("HOST_CUDA_DEVICES", 1), MOST_DEVICES); }
static bool is_device(int device) { return unsigned(device) < device_count(); }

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
    if (!is_device(device)) return INVALID_DEVICE;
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
API cuDriverGetVersion(int *version) { return answer(version, driver_version()); }
API cuDeviceGetCount(int *count) { return answer(count, device_count()); }
API cuDeviceGet(int *device, int index) { return answer(device, index, index); }
API cuCtxSetCurrent(char *context) { return answer(&current_context, context); }
API cuCtxGetCurrent(char **context) { return answer(context, current_context); }

API cuDevicePrimaryCtxRetain(char **context, int device) {
    if (!is_device(device)) return INVALID_DEVICE;
    if (setting("HOST_CUDA_TAKEN", 0)) return DEVICE_UNAVAILABLE;
    return answer(context, &primary_contexts[device]);
}

API cuCtxGetDevice(int *device) {
    return has_context() ? answer(device, current_context - primary_contexts) : INVALID_CONTEXT;
}

API cuCtxPushCurrent(char *context) {
    if (!context) return INVALID_CONTEXT;
    contexts_below.push_back(current_context);
    current_context = context;
    return SUCCESS;
}

API cuCtxPopCurrent(char **context) {
    if (!has_context()) return INVALID_CONTEXT;
    if (context) *context = current_context;
    current_context = contexts_below.empty() ? nullptr : contexts_below.back();
    if (!contexts_below.empty()) contexts_below.pop_back();
    return SUCCESS;
}

API cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, size, "CUDA host rig (sm_%u)", architecture());
    return is_device(device) ? SUCCESS : INVALID_DEVICE;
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
