// Device memory, copies and memsets.
#include "rig.h"
#include <cstring>
#include <map>
#include <memory>
#include <sys/mman.h>

namespace host_cuda {

constexpr size_t PAGE = 4096, GUARD = 1 << 20, CAPACITY = 4ul << 30;

// A NaN of every float type, and not the 0xFF that kernels write.
static char canary(const char *at) { return (size_t)at & 1 ? '\xFF' : '\xFE'; }
static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

Guarded::Guarded(size_t size, size_t alignment) : open_bytes(round_up(size, PAGE)), size(size) {
    mapping = (char *)mmap(nullptr, open_bytes + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping + GUARD, open_bytes, PROT_READ | PROT_WRITE)) return;
    data = mapping + GUARD + open_bytes - round_up(size, alignment);
    memset(data, 0xFF, size);
    was_overrun();
}

Guarded::~Guarded() {
    if (mapping != MAP_FAILED) munmap(mapping, open_bytes + 2 * GUARD);
}

static bool repair_canary(char *start, char *end) {
    bool damaged = false;
    for (char *at = start; at < end; at++) {
        damaged |= *at != canary(at);
        *at = canary(at);
    }
    return damaged;
}

bool Guarded::was_overrun() {
    return repair_canary(mapping + GUARD, data) | repair_canary(data + size, mapping + GUARD + open_bytes);
}

static std::map<const void *, std::unique_ptr<Guarded>> allocations;
static size_t allocated;

bool is_device_memory(const void *start, size_t bytes) {
    Lock lock;
    auto after = allocations.upper_bound(start);
    if (after == allocations.begin()) return false;
    const Guarded &block = *(--after)->second;
    return bytes <= block.size && size_t((const char *)start - block.data) <= block.size - bytes;
}

bool device_memory_was_overrun() {
    bool overrun = false;
    for (auto &[start, block] : allocations) overrun |= block->was_overrun();
    return overrun;
}

API cuMemAlloc(void **start, size_t bytes) {
    Lock lock;
    if (!has_context()) return INVALID_CONTEXT;
    if (!bytes) return INVALID_VALUE;
    if (bytes > CAPACITY - allocated) return OUT_OF_MEMORY;
    auto block = std::make_unique<Guarded>(bytes, 256);
    if (!(*start = block->data)) return OUT_OF_MEMORY;
    allocations[*start] = std::move(block);
    allocated += bytes;
    return SUCCESS;
}

API cuMemFree(void *start) {
    Lock lock;
    auto found = allocations.find(start);
    if (found == allocations.end()) return start ? refuse(INVALID_VALUE, "%p is not an allocation", start) : SUCCESS;
    allocated -= found->second->size;
    allocations.erase(found);
    return SUCCESS;
}

API cuPointerGetAttribute(unsigned *value, int attribute, void *pointer) {
    enum { MEMORY_TYPE = 2, DEVICE_MEMORY = 2 };
    if (attribute != MEMORY_TYPE) return refuse(NOT_SUPPORTED, "the rig has no pointer attribute %d", attribute);
    if (!is_device_memory(pointer, 1)) return INVALID_VALUE;
    *value = DEVICE_MEMORY;
    return SUCCESS;
}

static int check(const void *start, size_t bytes) {
    if (is_device_memory(start, bytes)) return SUCCESS;
    return refuse(INVALID_VALUE, "%zu bytes at %p are not inside one allocation", bytes, start);
}

// The ranges are checked when the work runs, because a graph may outlive its memory.
static int copy(void *to, bool to_device, const void *from, bool from_device, size_t bytes, Stream *stream) {
    auto run = [=] {
        if ((to_device && check(to, bytes)) || (from_device && check(from, bytes))) return INVALID_VALUE;
        memmove(to, from, bytes);
        return SUCCESS;
    };
    return bytes ? submit(stream, {Work::COPY, run, from}) : SUCCESS;
}

template <class T> static int fill(T *to, T value, size_t count, Stream *stream) {
    if ((size_t)to % sizeof(T)) return refuse(INVALID_VALUE, "a misaligned memset");
    auto run = [=] {
        if (check(to, count * sizeof(T))) return INVALID_VALUE;
        std::fill_n(to, count, value);
        return SUCCESS;
    };
    return count ? submit(stream, {Work::FILL, run}) : SUCCESS;
}

API cuMemcpyHtoDAsync(void *to, void *from, size_t bytes, Stream *on) { return copy(to, true, from, false, bytes, on); }
API cuMemcpyDtoHAsync(void *to, void *from, size_t bytes, Stream *on) { return copy(to, false, from, true, bytes, on); }
API cuMemcpyDtoDAsync(void *to, void *from, size_t bytes, Stream *on) { return copy(to, true, from, true, bytes, on); }
API cuMemsetD8Async(char *to, char value, size_t count, Stream *on) { return fill(to, value, count, on); }
API cuMemsetD32Async(unsigned *to, unsigned value, size_t count, Stream *on) { return fill(to, value, count, on); }

} // namespace host_cuda
