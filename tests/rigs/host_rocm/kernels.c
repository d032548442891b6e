/* Loading and launching kernels, which are host libraries made by kernelcc.py. */
#include "rig.h"
#include <dlfcn.h>
#include <elf.h>
#include <ucontext.h>
#include <unistd.h>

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
static long lookups, tallest_grid;
long host_rocm_kernel_lookups(void) { return lookups; }
long host_rocm_tallest_grid(void) {
    LOCKED;
    long tallest = tallest_grid;
    tallest_grid = 0;
    return tallest;
}
int hipModuleGetFunction(Kernel **k, void *m, const char *name) {
    LOCKED;
    lookups++;
    char symbol[512];
    snprintf(symbol, sizeof symbol, "%s.kernel", name);
    return (*k = dlsym(m, symbol)) ? OK : NOT_FOUND;
}

/* A work-group runs item by item; where the kernel has barriers, each item is a fiber. */
static uint32_t item[3], group[3], local[3], groups[3], global[3];
static ucontext_t scheduler, *current;
static Kernel *kernel;
static void *kernel_args;
static int finished;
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
/* Makes it the current item. False if it lies beyond the grid, which need not be a whole number of groups. */
static bool select_item(size_t i) {
    unflatten(item, local, i);
    for (int a = 0; a < 3; a++)
        if (group[a] * local[a] + item[a] >= global[a]) return false;
    return true;
}
static void run_fibers(size_t items) {
    enum { STACK = 64 << 10 };
    static ucontext_t *fibers;
    static char *stacks;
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
            finished = !select_item(i);
            if (!finished) swapcontext(&scheduler, current = &fibers[i]);
            left -= done[i] = finished;
        }
}

enum { MOST_WORDS = 512 };
typedef struct {
    Kernel *kernel;
    uint32_t global[3], local[3];
    size_t count;
    _Alignas(16) void *words[MOST_WORDS]; /* the argument buffer; any word may be a pointer */
} Launch;
static void run_launch(void *arguments) {
    Launch *launch = arguments;
    for (size_t i = 0; i < launch->count; i++) expose(launch->words[i]);
    memcpy(global, launch->global, sizeof global);
    memcpy(local, launch->local, sizeof local);
    for (int a = 0; a < 3; a++) groups[a] = (global[a] + local[a] - 1) / local[a];
    size_t items = (size_t)local[0] * local[1] * local[2];
    kernel = launch->kernel;
    kernel_args = launch->words;
    for (size_t g = 0; g < (size_t)groups[0] * groups[1] * groups[2]; g++) {
        unflatten(group, groups, g);
        if (kernel->has_barrier) {
            run_fibers(items);
            continue;
        }
        for (size_t i = 0; i < items; i++)
            if (select_item(i)) kernel->entry(kernel_args);
    }
}
int hipExtModuleLaunchKernel(Kernel *k, uint32_t gx, uint32_t gy, uint32_t gz, uint32_t lx, uint32_t ly, uint32_t lz,
                             size_t shared, void *stream, void **params, void **extra, Event *start, Event *stop,
                             uint32_t flags) {
    LOCKED;
    size_t items = (size_t)lx * ly * lz, bytes = *(size_t *)extra[3];
    if (!items || items > 1024 || !gx || !gy || !gz || bytes > MOST_WORDS * sizeof(void *)) return INVALID_VALUE;
    if (launch_fails()) return LAUNCH_FAILURE;
    if ((gy + ly - 1) / ly > tallest_grid) tallest_grid = (gy + ly - 1) / ly;
    Launch launch = {k, {gx, gy, gz}, {lx, ly, lz}, (bytes + sizeof(void *) - 1) / sizeof(void *)};
    memcpy(launch.words, extra[1], bytes);
    for (size_t i = 0; i < launch.count; i++) check_owner(launch.words[i]);
    if (start) hipEventRecord(start, stream);
    submit(stream, run_launch, &launch, (char *)&launch.words[launch.count] - (char *)&launch);
    return stop ? hipEventRecord(stop, stream) : OK;
}
