// What the fake libraries share.
#pragma once
#include "include/runtime.h"
#include <cstddef>
#include <functional>
#include <pthread.h>

#define API extern "C" int

namespace host_cuda {

constexpr unsigned CUDA_VERSION = 13000; // of the rig's NVRTC and cuBLAS, which an older driver cannot serve

// CUresult
enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    DEVICE_UNAVAILABLE = 46,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NO_BINARY_FOR_GPU = 209,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_FOUND = 500,
    LAUNCH_FAILED = 719,
    COOPERATIVE_LAUNCH_TOO_LARGE = 720,
    NOT_SUPPORTED = 801,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
    INVALID_CLUSTER_SIZE = 912,
};

// device.cpp

// Held by every call that touches shared state, and so by all running work.
class Lock {
    static pthread_mutex_t mutex;

  public:
    Lock() { pthread_mutex_lock(&mutex); }
    Lock(const Lock &) = delete;
    ~Lock() { pthread_mutex_unlock(&mutex); }
};

unsigned setting(const char *name, unsigned otherwise);
unsigned architecture();
unsigned multiprocessors();
unsigned shared_memory_limit();
unsigned driver_version();
bool has_context();
// Says why on stderr, and returns `status`.
int refuse(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

// memory.cpp

// Bytes of 0xFF between two inaccessible regions. A canary fills the gaps that alignment leaves.
class Guarded {
    char *mapping;
    size_t open_bytes;

  public:
    char *data = nullptr; // stays null if the host has no memory left
    const size_t size;

    Guarded(size_t size, size_t alignment);
    Guarded(const Guarded &) = delete;
    ~Guarded();
    bool was_overrun(); // and repairs the canary, so that only the guilty launch fails
};

bool is_device_memory(const void *start, size_t bytes);
bool device_memory_was_overrun();

// streams.cpp

struct Stream;
struct Work {
    enum Type { KERNEL, COPY, FILL } type; // CUgraphNodeType
    std::function<int()> run;
    const void *source = nullptr; // of a copy
};

// Runs the work now, or records it if the stream is capturing.
int submit(Stream *stream, const Work &work);

// scheduler.cpp

struct Launch {
    const char *name;
    const Kernel *kernel;
    Index grid;
    unsigned threads, shared_bytes, cluster;
    bool cooperative;
    alignas(16) char parameter[MOST_PARAMETER_BYTES];
};

int execute(const Launch &launch);

} // namespace host_cuda
