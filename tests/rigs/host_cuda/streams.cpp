// Streams, events and graphs. Work runs when it is queued, so only capture gives a stream any state.
#include "rig.h"
#include <ctime>
#include <set>
#include <vector>

namespace host_cuda {

using Graph = std::vector<Work>;

enum CaptureMode { GLOBAL, THREAD_LOCAL, RELAXED };

struct Stream {
    Graph *capture = nullptr;
    int mode = RELAXED;
    bool invalidated = false;
};

struct Event {
    bool timed;
    double milliseconds = 0; // 0 until it is recorded
};

static std::set<Stream *> streams;
static thread_local int thread_mode = GLOBAL;

// 0, 1 and 2 are the null, legacy and per-thread streams.
static bool is_default(Stream *stream) { return (size_t)stream <= 2; }
static bool is_capturing(Stream *stream) { return !is_default(stream) && stream->capture; }

static int check(Stream *stream) {
    if (is_default(stream)) return has_context() ? SUCCESS : INVALID_CONTEXT;
    return streams.count(stream) ? SUCCESS : refuse(INVALID_HANDLE, "%p is not a stream", (void *)stream);
}

static int check_outside_capture(Stream *stream, const char *call) {
    Lock lock;
    if (int status = check(stream)) return status;
    if (!is_capturing(stream)) return SUCCESS;
    stream->invalidated = true;
    return refuse(CAPTURE_UNSUPPORTED, "%s on a capturing stream", call);
}

// A capture in global mode forbids some calls in every thread whose own mode is global too, and is spoilt by one.
static int check_unsafe_call(const char *call) {
    Lock lock;
    for (Stream *stream : streams)
        if (stream->capture && stream->mode == GLOBAL && thread_mode == GLOBAL) {
            stream->invalidated = true;
            return refuse(CAPTURE_UNSUPPORTED, "%s during a capture in global mode", call);
        }
    return SUCCESS;
}

int submit(Stream *stream, const Work &work) {
    Lock lock;
    if (int status = check(stream)) return status;
    if (!is_capturing(stream)) return work.run();
    stream->capture->push_back(work);
    return stream->invalidated ? CAPTURE_INVALIDATED : SUCCESS;
}

API cuStreamCreate(Stream **stream, unsigned) {
    Lock lock;
    if (!has_context()) return INVALID_CONTEXT;
    streams.insert(*stream = new Stream);
    return SUCCESS;
}

API cuStreamDestroy(Stream *stream) {
    Lock lock;
    if (!streams.erase(stream)) return INVALID_HANDLE;
    delete stream->capture;
    delete stream;
    return SUCCESS;
}

API cuStreamSynchronize(Stream *stream) { return check_outside_capture(stream, __func__); }
API cuStreamWaitEvent(Stream *stream, Event *, unsigned) { return check_outside_capture(stream, __func__); }

API cuEventCreate(Event **event, unsigned flags) {
    enum { DISABLE_TIMING = 2 };
    if (!has_context()) return INVALID_CONTEXT;
    *event = new Event{!(flags & DISABLE_TIMING)};
    return SUCCESS;
}

API cuEventDestroy(Event *event) {
    delete event;
    return SUCCESS;
}

API cuEventRecord(Event *event, Stream *stream) {
    if (int status = check_outside_capture(stream, __func__)) return status;
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    event->milliseconds = now.tv_sec * 1e3 + now.tv_nsec * 1e-6;
    return SUCCESS;
}

API cuEventQuery(Event *) { return SUCCESS; }
API cuEventSynchronize(Event *) { return SUCCESS; }

API cuEventElapsedTime(float *milliseconds, Event *start, Event *stop) {
    if (!start->timed || !stop->timed || !start->milliseconds || !stop->milliseconds) return INVALID_HANDLE;
    *milliseconds = stop->milliseconds - start->milliseconds;
    return SUCCESS;
}

API cuThreadExchangeStreamCaptureMode(int *mode) {
    std::swap(*mode, thread_mode);
    return SUCCESS;
}

API cuStreamIsCapturing(Stream *stream, int *state) {
    enum { NONE, ACTIVE, INVALIDATED };
    Lock lock;
    if (int status = check(stream)) return status;
    *state = !is_capturing(stream) ? NONE : stream->invalidated ? INVALIDATED : ACTIVE;
    return SUCCESS;
}

API cuStreamBeginCapture(Stream *stream, int mode) {
    Lock lock;
    if (int status = check(stream)) return status;
    if (is_default(stream)) return CAPTURE_UNSUPPORTED;
    if (stream->capture) return ILLEGAL_STATE;
    stream->capture = new Graph;
    stream->mode = mode;
    return SUCCESS;
}

API cuStreamEndCapture(Stream *stream, Graph **graph) {
    Lock lock;
    if (int status = check(stream)) return status;
    if (!is_capturing(stream)) return ILLEGAL_STATE;
    if (stream->invalidated) delete stream->capture;
    *graph = stream->invalidated ? nullptr : stream->capture;
    *stream = {};
    return *graph ? SUCCESS : CAPTURE_INVALIDATED;
}

API cuGraphGetNodes(Graph *graph, Work **nodes, size_t *count) {
    if (!nodes || *count > graph->size()) *count = graph->size();
    for (size_t i = 0; nodes && i < *count; i++) nodes[i] = &(*graph)[i];
    return SUCCESS;
}

API cuGraphNodeGetType(Work *node, int *type) {
    *type = node->type;
    return SUCCESS;
}

// The start of CUDA_MEMCPY3D, up to the one field that pymiopen reads.
struct CopyParameters {
    size_t source_position[4];
    int source_type;
    const void *source_host, *source_device;
};

API cuGraphMemcpyNodeGetParams(Work *node, CopyParameters *parameters) {
    enum { UNIFIED = 4 };
    if (node->type != Work::COPY) return INVALID_VALUE;
    *parameters = {{}, UNIFIED, nullptr, node->source};
    return SUCCESS;
}

API cuGraphInstantiateWithFlags(Graph **executable, Graph *graph, unsigned long) {
    if (int status = check_unsafe_call(__func__)) return status;
    *executable = new Graph(*graph);
    return SUCCESS;
}

API cuGraphDestroy(Graph *graph) {
    delete graph;
    return SUCCESS;
}

API cuGraphExecDestroy(Graph *executable) {
    if (int status = check_unsafe_call(__func__)) return status;
    return cuGraphDestroy(executable);
}

API cuGraphLaunch(Graph *executable, Stream *stream) {
    Lock lock;
    if (int status = check_outside_capture(stream, __func__)) return status;
    for (const Work &work : *executable)
        if (int status = work.run()) return status;
    return SUCCESS;
}

} // namespace host_cuda
