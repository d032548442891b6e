/* The rig's settings, its report of a misuse, and the failures that a test can ask for. */
#include "rig.h"
#include <signal.h>
#include <stdarg.h>
#include <unistd.h>

bool strict;
static long allocations_left, launches_left;

static long setting(const char *name) {
    const char *value = getenv(name);
    return value ? atol(value) : 0;
}
__attribute__((constructor)) static void read_settings(void) {
    strict = setting("HOST_ROCM_STRICT");
    allocations_left = setting("HOST_ROCM_FAIL_ALLOCATION");
    launches_left = setting("HOST_ROCM_FAIL_LAUNCH");
}

/* An error code would not do: a finaliser, or MIOpen, may swallow it. */
void misuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("host-rocm: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    abort();
}

bool ignored(const char *function) {
    const char *names = getenv("HOST_ROCM_IGNORE");
    return names && strstr(names, function);
}

/* The nth from now fails, once; 0 disarms. Each returns what was left of the last count: 0 if that failure came. */
static long rearm(long *left, long n) {
    LOCKED;
    long before = *left;
    *left = n;
    return before;
}
long host_rocm_fail_allocation(long n) { return rearm(&allocations_left, n); }
long host_rocm_fail_launch(long n) { return rearm(&launches_left, n); }
bool allocation_fails(void) { return allocations_left > 0 && !--allocations_left; }
bool launch_fails(void) { return launches_left > 0 && !--launches_left; }

/* HOST_ROCM_FAULT="abort 13" strikes every product whose inner size is 13, so a test can pick a command by its -W.
 * The others are "hang", "terminate", "exhaust" (the out-of-memory kill) and "skew" (results 1% too large).
 * "drop 100" strikes every product: it leaves the rows after the first 100 unwritten. */
float product_fault(int k, int *rows) {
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
