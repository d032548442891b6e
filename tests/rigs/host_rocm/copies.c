/* Copies and memsets. Each returns as early as HIP may. */
#include "rig.h"

enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2, DEVICE_TO_DEVICE = 3 };
typedef struct {
    void *target, *staged;
    const void *source;
    size_t bytes;
} Copy;
static void run_copy(void *arguments) {
    Copy *copy = arguments;
    expose(copy->target);
    expose(copy->source);
    memmove(copy->target, copy->source, copy->bytes);
    free(copy->staged);
}
static int queue_copy(void *target, const void *source, size_t bytes, int kind, void *stream, bool is_async) {
    LOCKED;
    if (!bytes) return OK;
    if (!target || !source) return INVALID_VALUE;
    Place to = place_of(target), from = place_of(source);
    if (to != PAGEABLE || kind == HOST_TO_DEVICE || kind == DEVICE_TO_DEVICE) check_range(target, bytes);
    if (from != PAGEABLE || kind == DEVICE_TO_HOST || kind == DEVICE_TO_DEVICE) check_range(source, bytes);
    if (launch_fails()) return LAUNCH_FAILURE;
    bool waits = to == PAGEABLE || (!is_async && (to != ON_DEVICE || from != ON_DEVICE));
    Copy copy = {target, NULL, source, bytes};
    if (strict && !waits && from == PAGEABLE) { /* read now, though it arrives later */
        if (!(copy.staged = malloc(bytes))) return OUT_OF_MEMORY;
        copy.source = memcpy(copy.staged, source, bytes);
    }
    submit(stream, run_copy, &copy, sizeof copy);
    if (waits) finish_stream(stream);
    return OK;
}
int hipMemcpy(void *d, const void *s, size_t n, int kind) { return queue_copy(d, s, n, kind, NULL, false); }
int hipMemcpyWithStream(void *d, const void *s, size_t n, int kind, void *stream) {
    return queue_copy(d, s, n, kind, stream, false);
}
int hipMemcpyAsync(void *d, const void *s, size_t n, int kind, void *stream) {
    return queue_copy(d, s, n, kind, stream, true);
}

typedef struct {
    void *target;
    int value;
    size_t bytes;
} Fill;
static void run_fill(void *arguments) {
    Fill *fill = arguments;
    expose(fill->target);
    memset(fill->target, fill->value, fill->bytes);
}
int hipMemsetAsync(void *target, int value, size_t bytes, void *stream) {
    LOCKED;
    if (!bytes) return OK;
    if (!target) return INVALID_VALUE;
    check_range(target, bytes);
    if (launch_fails()) return LAUNCH_FAILURE;
    submit(stream, run_fill, &(Fill){target, value, bytes}, sizeof(Fill));
    return OK;
}
int hipMemset(void *target, int value, size_t bytes) { return hipMemsetAsync(target, value, bytes, NULL); }
