/* The HIP and rocBLAS calls that libMIOpen, MIOpenDriver and hip-python make for RNN work,
 * served synchronously from host memory. Kernels are host libraries made by kernelcc.py. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, INVALID_IMAGE = 200, NOT_FOUND = 500 };
static const size_t DEVICE_BYTES = (size_t)8 << 30, PAGE = 4096;

/* ---- device ---- */
int hipInit(unsigned flags) { return OK; }
int hipGetDevice(int *id) {
    *id = 0;
    return OK;
}
int hipSetDevice(int id) { return id ? INVALID_DEVICE : OK; }
int hipGetDeviceCount(int *n) {
    *n = 1;
    return OK;
}
int hipRuntimeGetVersion(int *v) {
    *v = 60443484;
    return OK;
}
int hipDriverGetVersion(int *v) { return hipRuntimeGetVersion(v); }
int hipDeviceSynchronize(void) { return OK; }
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
    return e == OUT_OF_MEMORY ? "hipErrorOutOfMemory" : e ? "hipErrorInvalidValue" : "hipSuccess";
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

/* ---- memory: new blocks hold NaNs and end at an unmapped page, so stale reads and overruns show ---- */
typedef struct {
    size_t bytes, mapped;
} Block;
static Block *block_of(void *p) { return (Block *)(((uintptr_t)p & ~(PAGE - 1)) - PAGE); }
static long live_blocks;
long host_rocm_live_blocks(void) { return live_blocks; }
int hipMalloc(void **out, size_t n) {
    *out = NULL;
    if (!n) return OK;
    if (n > DEVICE_BYTES) return OUT_OF_MEMORY;
    size_t padded = (n + 63) & ~(size_t)63, body = (padded + PAGE - 1) & ~(PAGE - 1);
    char *m = mmap(NULL, body + 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (m == MAP_FAILED) return OUT_OF_MEMORY;
    *(Block *)m = (Block){n, body + 2 * PAGE};
    mprotect(m + PAGE + body, PAGE, PROT_NONE);
    *out = memset(m + PAGE + body - padded, 0xFF, padded);
    __atomic_add_fetch(&live_blocks, 1, __ATOMIC_RELAXED);
    return OK;
}
int hipHostMalloc(void **out, size_t n, unsigned flags) { return hipMalloc(out, n); }
int hipFree(void *p) {
    if (!p) return OK;
    munmap(block_of(p), block_of(p)->mapped);
    __atomic_sub_fetch(&live_blocks, 1, __ATOMIC_RELAXED);
    return OK;
}
int hipHostFree(void *p) { return hipFree(p); }
int hipMemPtrGetInfo(void *p, size_t *n) {
    *n = p ? block_of(p)->bytes : 0;
    return OK;
}
int hipMemcpy(void *d, const void *s, size_t n, int kind) {
    memmove(d, s, n);
    return OK;
}
int hipMemcpyAsync(void *d, const void *s, size_t n, int kind, void *st) { return hipMemcpy(d, s, n, kind); }
int hipMemcpyWithStream(void *d, const void *s, size_t n, int kind, void *st) { return hipMemcpy(d, s, n, kind); }
int hipMemset(void *d, int v, size_t n) {
    memset(d, v, n);
    return OK;
}
int hipMemsetAsync(void *d, int v, size_t n, void *st) { return hipMemset(d, v, n); }

/* ---- streams and events ---- */
int hipStreamCreate(void **s) {
    *s = malloc(1);
    return OK;
}
int hipStreamCreateWithFlags(void **s, unsigned flags) { return hipStreamCreate(s); }
int hipStreamDestroy(void *s) {
    free(s);
    return OK;
}
int hipStreamSynchronize(void *s) { return OK; }
int hipStreamQuery(void *s) { return OK; }
int hipEventQuery(double *e) { return OK; }
int hipStreamWaitEvent(void *s, void *e, unsigned flags) { return OK; }
int hipEventCreate(double **e) {
    *e = calloc(1, sizeof **e);
    return OK;
}
int hipEventCreateWithFlags(double **e, unsigned flags) { return hipEventCreate(e); }
int hipEventDestroy(double *e) {
    free(e);
    return OK;
}
int hipEventSynchronize(double *e) { return OK; }
int hipEventElapsedTime(float *ms, double *a, double *b) {
    *ms = *b - *a;
    return OK;
}
int hipEventRecord(double *e, void *s) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    if (e) *e = t.tv_sec * 1e3 + t.tv_nsec / 1e6;
    return OK;
}

/* ---- kernels ---- */
/* MIOpen compiles with popen("cd DIR; COMPILER ARGS"): put kernelcc.py in front of the compiler.
 * relink.py points that call here. */
FILE *Popen(const char *cmd, const char *mode) {
    const char *cc = getenv("HOST_ROCM_CC"), *rest = strstr(cmd, "; ");
    char *line;
    if (!cc || !rest || !strstr(cmd, "clang")) return popen(cmd, mode);
    if (asprintf(&line, "%.*s; %s %s", (int)(rest - cmd), cmd, cc, rest + 2) < 0) return NULL;
    FILE *f = popen(line, mode);
    free(line);
    return f;
}
int hipModuleLoad(void **m, const char *path) {
    if ((*m = dlopen(path, RTLD_NOW))) return OK;
    fprintf(stderr, "host-rocm: %s\n", dlerror());
    return INVALID_IMAGE;
}
int hipModuleLoadData(void **m, const Elf64_Ehdr *elf) {
    char path[] = "/tmp/host-rocm-XXXXXX";
    size_t n = elf->e_shoff + (size_t)elf->e_shnum * elf->e_shentsize;
    int fd = mkstemp(path), status = write(fd, elf, n) == (ssize_t)n ? hipModuleLoad(m, path) : INVALID_IMAGE;
    close(fd);
    unlink(path);
    return status;
}
int hipModuleUnload(void *m) { return OK; }
typedef struct {
    void (*entry)(void *args);
    int has_barrier;
} Kernel;
int hipModuleGetFunction(Kernel **k, void *m, const char *name) {
    char symbol[512];
    snprintf(symbol, sizeof symbol, "%s.kernel", name);
    return (*k = dlsym(m, symbol)) ? OK : NOT_FOUND;
}

/* A work-group runs item by item; where the kernel has barriers, each item is a fiber. */
static __thread uint32_t item[3], group[3], local[3], groups[3];
static __thread ucontext_t scheduler, *current;
static __thread Kernel *kernel;
static __thread void *kernel_args;
static __thread int finished;
uint32_t host_rocm_dim(int what, unsigned axis) {
    return (what == 0 ? item : what == 1 ? group : what == 2 ? local : groups)[axis];
}
void host_rocm_barrier(void) { swapcontext(current, &scheduler); }
static void fiber_main(void) {
    kernel->entry(kernel_args);
    finished = 1;
}
static void unflatten(uint32_t *id, const uint32_t *size, size_t i) {
    id[0] = i % size[0];
    id[1] = i / size[0] % size[1];
    id[2] = i / size[0] / size[1];
}
static void run_fibers(size_t items) {
    enum { STACK = 64 << 10 };
    static __thread ucontext_t *fibers;
    static __thread char *stacks;
    char done[1024] = {0};
    if (!fibers) {
        fibers = malloc(1024 * sizeof *fibers);
        stacks = malloc((size_t)1024 * STACK);
    }
    for (size_t i = 0; i < items; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = (stack_t){.ss_sp = stacks + i * STACK, .ss_size = STACK};
        fibers[i].uc_link = &scheduler;
        makecontext(&fibers[i], fiber_main, 0);
    }
    for (size_t left = items; left;)
        for (size_t i = 0; i < items; i++) {
            if (done[i]) continue;
            unflatten(item, local, i);
            finished = 0;
            swapcontext(&scheduler, current = &fibers[i]);
            left -= done[i] = finished;
        }
}
int hipExtModuleLaunchKernel(Kernel *k, uint32_t gx, uint32_t gy, uint32_t gz, uint32_t lx, uint32_t ly, uint32_t lz,
                             size_t shared, void *stream, void **params, void **extra, double *start, double *stop,
                             uint32_t flags) {
    size_t items = (size_t)lx * ly * lz;
    if (!items || items > 1024 || !gx || !gy || !gz) return INVALID_VALUE;
    uint32_t global[3] = {gx, gy, gz};
    local[0] = lx;
    local[1] = ly;
    local[2] = lz;
    for (int a = 0; a < 3; a++) groups[a] = (global[a] + local[a] - 1) / local[a];
    kernel = k;
    kernel_args = extra[1];
    hipEventRecord(start, stream);
    for (size_t g = 0; g < (size_t)groups[0] * groups[1] * groups[2]; g++) {
        unflatten(group, groups, g);
        if (k->has_barrier) {
            run_fibers(items);
            continue;
        }
        for (size_t i = 0; i < items; i++) {
            unflatten(item, local, i);
            int inside = 1;
            for (int a = 0; a < 3; a++) inside &= group[a] * local[a] + item[a] < global[a];
            if (inside) k->entry(kernel_args);
        }
    }
    return hipEventRecord(stop, stream);
}

/* ---- rocBLAS: column-major; 111 is "no transpose", 150 is half, 151 is float ---- */
enum { NO_TRANS = 111, F16 = 150, F32 = 151, NOT_IMPLEMENTED = 2 };
int rocblas_create_handle(void **h) {
    *h = malloc(1);
    return OK;
}
int rocblas_destroy_handle(void *h) {
    free(h);
    return OK;
}
int rocblas_set_stream(void *h, void *s) { return OK; }
int rocblas_get_atomics_mode(void *h, int *mode) {
    *mode = 0;
    return OK;
}
int rocblas_set_atomics_mode(void *h, int mode) { return OK; }
static float load(const void *p, int type, size_t i) {
    return type == F16 ? (float)((const _Float16 *)p)[i] : ((const float *)p)[i];
}
/* HOST_ROCM_FAULT="abort 13" strikes every product whose inner size is 13, so a test can pick a command by its -W.
 * The others are "hang", "terminate", "exhaust" (the out-of-memory kill) and "skew" (results 1% too large).
 * "drop 100" strikes every product: it leaves the rows after the first 100 unwritten. */
static float fault_factor(int k, int *rows) {
    const char *setting = getenv("HOST_ROCM_FAULT");
    char kind[16];
    for (int size, used; setting && sscanf(setting, "%15s %d%n", kind, &size, &used) == 2; setting += used) {
        if (!strcmp(kind, "drop")) {
            if (*rows > size) *rows = size;
            continue;
        }
        if (size != k) continue;
        if (!strcmp(kind, "skew")) return 1.01f;
        if (!strcmp(kind, "exhaust")) raise(SIGKILL);
        if (!strcmp(kind, "terminate")) raise(SIGTERM);
        fprintf(stderr, "host-rocm: injected \033[31m%s\033[0m\n", kind);
        while (!strcmp(kind, "hang")) pause();
        abort();
    }
    return 1;
}
int rocblas_gemm_ex(void *h, int ta, int tb, int m, int n, int k, const void *alpha, const void *a, int at, int lda,
                    const void *b, int bt, int ldb, const void *beta, const void *c, int ct, int ldc, void *d, int dt,
                    int ldd, int compute, int algo, int solution, unsigned flags) {
    if ((at != F16 && at != F32) || (compute != F16 && compute != F32)) return NOT_IMPLEMENTED;
    float al = load(alpha, compute, 0) * fault_factor(k, &n), be = load(beta, compute, 0);
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < m; i++) {
            double sum = 0;
            for (size_t l = 0; l < k; l++)
                sum += (double)load(a, at, ta == NO_TRANS ? i + l * lda : l + i * lda) *
                       load(b, bt, tb == NO_TRANS ? l + j * ldb : j + l * ldb);
            float v = al * sum + (be ? be * load(c, ct, i + j * ldc) : 0);
            if (dt == F16) ((_Float16 *)d)[i + j * ldd] = v;
            else ((float *)d)[i + j * ldd] = v;
        }
    return OK;
}
int rocblas_sgemv(void *h, int t, int m, int n, const float *alpha, const float *a, int lda, const float *x, int incx,
                  const float *beta, float *y, int incy) {
    size_t rows = t == NO_TRANS ? m : n, cols = t == NO_TRANS ? n : m;
    for (size_t i = 0; i < rows; i++) {
        double sum = 0;
        for (size_t l = 0; l < cols; l++) sum += (double)a[t == NO_TRANS ? i + l * lda : l + i * lda] * x[l * incx];
        y[i * incy] = *alpha * sum + (*beta ? *beta * y[i * incy] : 0);
    }
    return OK;
}

/* Linked by the library or the driver, never reached by RNN work. */
#define UNREACHED(name)                                                                                                \
    int name() {                                                                                                       \
        fprintf(stderr, "host-rocm: " #name " is not served\n");                                                       \
        abort();                                                                                                       \
    }
// clang-format off
UNREACHED(hipModuleLaunchCooperativeKernel) UNREACHED(rocblas_gemm_ex3) UNREACHED(rocblas_gemm_strided_batched_ex)
UNREACHED(rocblas_gemm_strided_batched_ex3) UNREACHED(rocrand_create_generator) UNREACHED(rocrand_destroy_generator)
UNREACHED(rocrand_generate_uniform) UNREACHED(rocrand_generate_uniform_double) UNREACHED(rocrand_generate_uniform_half)
UNREACHED(rocrand_set_offset) UNREACHED(rocrand_set_ordering) UNREACHED(rocrand_set_seed)
    // clang-format on
    int roctxRangePushA(const char *name) {
    return 0;
}
int roctxRangePop(void) { return 0; }
