/* Streams and events. In strict mode work runs as late as HIP allows: when the host waits for it, or for something
 * that waits for it. Otherwise it runs at once. */
#include "rig.h"
#include <time.h>

enum { NON_BLOCKING = 1, MOST_PENDING = 1 << 16 };
typedef struct Work {
    struct Work *next;
    uint64_t ticket;
    void (*run)(void *);
    _Alignas(16) char arguments[];
} Work;
typedef struct Stream {
    struct Stream *next;
    uintptr_t id; /* the caller's handle; never used again, so that a stale one shows */
    int device;
    bool is_blocking;
    Work *first, *last;
    size_t pending;
    uint64_t searched; /* the last ticket that `waits_for` has looked at */
} Stream;
static Stream null_streams[2] = {{&null_streams[1], 1, 0}, {NULL, 2, 1}}, *streams = null_streams;
static uint64_t last_ticket;

static Stream *find(uintptr_t id) {
    Stream *s = streams;
    while (s && s->id != id) s = s->next;
    return s;
}
static Stream *stream_of(void *handle) {
    Stream *s = handle ? find((uintptr_t)handle) : &null_streams[current_device];
    if (!s) misuse("%p is not a stream, or was destroyed", handle);
    return s;
}
static Mark end_of(Stream *s) { return (Mark){s->id, s->first ? s->last->ticket : 0}; }
static bool is_pending(Mark mark) {
    Stream *s = find(mark.stream);
    return s && s->first && s->first->ticket <= mark.ticket;
}
static void run_to(void *argument) {
    Mark mark = *(Mark *)argument;
    Stream *s = find(mark.stream);
    while (s && s->first && s->first->ticket <= mark.ticket) {
        Work *work = s->first;
        work->run(work->arguments);
        s->first = work->next;
        s->pending--;
        free(work);
    }
}
static void finish(Mark mark) {
    run_to(&mark);
    hide_exposed();
}
static void append(Stream *s, void (*run)(void *), const void *arguments, size_t bytes) {
    Work *work = malloc(sizeof *work + bytes);
    if (!work) misuse("the host has no memory left for the queue");
    *work = (Work){NULL, ++last_ticket, run};
    memcpy(work->arguments, arguments, bytes);
    *(s->first ? &s->last->next : &s->first) = work;
    s->last = work;
    s->pending++;
}
static void append_wait(Stream *s, Mark mark) {
    if (is_pending(mark)) append(s, run_to, &mark, sizeof mark);
}
/* Whether it is the null stream, and `other` a blocking stream of its device. */
static bool governs(Stream *s, Stream *other) { return other->is_blocking && s == &null_streams[other->device]; }
static void enqueue(Stream *s, void (*run)(void *), const void *arguments, size_t bytes) {
    for (Stream *other = streams; other; other = other->next)
        if (other->first && (governs(s, other) || governs(other, s))) append_wait(s, end_of(other));
    append(s, run, arguments, bytes);
    if (!strict) finish(end_of(s));
    else if (s->pending > MOST_PENDING) finish((Mark){s->id, s->first->ticket + MOST_PENDING / 2});
}
Mark submit(void *stream, void (*run)(void *), const void *arguments, size_t bytes) {
    Stream *s = stream_of(stream);
    if (s->device != current_device) misuse("a stream of device %d is used on device %d", s->device, current_device);
    enqueue(s, run, arguments, bytes);
    return end_of(s);
}
bool stream_exists(void *stream) { return !stream || find((uintptr_t)stream); }
/* Whether the work up to `later` includes `earlier`, or waits for it through any chain of streams. */
static bool waits_for(Mark later, Mark earlier) {
    Stream *s = find(later.stream);
    if (!s || later.ticket < earlier.ticket) return false;
    if (later.stream == earlier.stream) return true;
    for (Work *work = s->first; work && work->ticket <= later.ticket; work = work->next) {
        if (work->ticket <= s->searched) continue;
        s->searched = work->ticket;
        if (work->run == run_to && waits_for(*(Mark *)work->arguments, earlier)) return true;
    }
    return false;
}
bool may_overlap(Mark earlier, Mark later) {
    for (Stream *s = streams; s; s = s->next) s->searched = 0;
    return is_pending(earlier) && !waits_for(later, earlier);
}
void finish_stream(void *stream) {
    Stream *s = stream_of(stream);
    for (Stream *other = streams; other; other = other->next)
        if (other->first && (other == s || governs(s, other))) finish(end_of(other));
}
void finish_device(int device) {
    for (Stream *s = streams; s; s = s->next)
        if (s->first && s->device == device) finish(end_of(s));
}

int hipStreamCreateWithFlags(void **out, unsigned flags) {
    LOCKED;
    static uintptr_t last_id = 0x1000;
    Stream *s = malloc(sizeof *s);
    if (!s) return OUT_OF_MEMORY;
    *s = (Stream){streams, last_id += 16, current_device, !(flags & NON_BLOCKING)};
    streams = s;
    *out = (void *)s->id;
    return OK;
}
int hipStreamCreate(void **out) { return hipStreamCreateWithFlags(out, 0); }
int hipStreamDestroy(void *stream) {
    LOCKED;
    Stream *s = stream_of(stream), **link = &streams;
    if (s == &null_streams[s->device]) return INVALID_VALUE;
    finish(end_of(s));
    while (*link != s) link = &(*link)->next;
    *link = s->next;
    free(s);
    return OK;
}
int hipStreamSynchronize(void *stream) {
    LOCKED;
    if (!ignored(__func__)) finish_stream(stream);
    return OK;
}
int hipDeviceSynchronize(void) {
    LOCKED;
    if (!ignored(__func__)) finish_device(current_device);
    return OK;
}
int hipStreamQuery(void *stream) {
    LOCKED;
    Stream *s = stream_of(stream);
    for (Stream *other = streams; other; other = other->next)
        if (other->first && (other == s || governs(s, other))) return NOT_READY;
    return OK;
}

struct Event {
    Mark mark;
    double milliseconds;
    int device, holders; /* the caller, and each queued record */
};
int hipEventCreate(Event **out) {
    if (!(*out = malloc(sizeof **out))) return OUT_OF_MEMORY;
    **out = (Event){.device = current_device, .holders = 1};
    return OK;
}
int hipEventCreateWithFlags(Event **out, unsigned flags) { return hipEventCreate(out); }
int hipEventDestroy(Event *event) {
    LOCKED;
    if (!event) return INVALID_VALUE;
    if (!--event->holders) free(event);
    return OK;
}
static void run_record(void *argument) {
    Event *event = *(Event **)argument;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    event->milliseconds = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
    hipEventDestroy(event);
}
int hipEventRecord(Event *event, void *stream) {
    LOCKED;
    if (!event) return INVALID_VALUE;
    Stream *s = stream_of(stream);
    if (s->device != event->device) misuse("a stream of device %d is used on device %d", s->device, event->device);
    event->holders++;
    enqueue(s, run_record, &event, sizeof event);
    event->mark = end_of(s);
    return OK;
}
int hipStreamWaitEvent(void *stream, Event *event, unsigned flags) {
    LOCKED;
    if (!ignored(__func__)) enqueue(stream_of(stream), run_to, &event->mark, sizeof event->mark);
    return OK;
}
int hipEventSynchronize(Event *event) {
    LOCKED;
    if (!ignored(__func__)) finish(event->mark);
    return OK;
}
int hipEventQuery(Event *event) {
    LOCKED;
    return is_pending(event->mark) ? NOT_READY : OK;
}
int hipEventElapsedTime(float *milliseconds, Event *start, Event *stop) {
    LOCKED;
    if (is_pending(start->mark) || is_pending(stop->mark)) return NOT_READY;
    *milliseconds = stop->milliseconds - start->milliseconds;
    return OK;
}
