/* Blocks of memory. A new one holds NaNs and ends at a guard page, so stale reads and overruns show.
 * In strict mode a device block is inaccessible, except while work that names it runs. */
#include "rig.h"
#include <search.h>
#include <sys/mman.h>

enum { PAGE = 4096, HOST = -1, QUARANTINED = 256, QUARANTINED_BYTES = 1 << 18 };
typedef struct Block {
    char *pages, *start; /* `body` bytes of pages, with a guard page on each side */
    size_t body, bytes;
    int device;
    bool is_exposed, is_freed;
    struct Block *next_exposed;
} Block;
static void *blocks; /* a search tree */
static Block *exposed;
static long live_blocks;

long host_rocm_live_blocks(void) { return live_blocks; }

static int compare(const void *left, const void *right) {
    const Block *a = left, *b = right;
    return (uintptr_t)a->pages > (uintptr_t)b->pages + b->body   ? 1
           : (uintptr_t)b->pages > (uintptr_t)a->pages + a->body ? -1
                                                                 : 0;
}
static Block *block_at(const void *pointer) {
    Block key = {.pages = (char *)pointer}, **found = tfind(&key, &blocks, compare);
    return found ? *found : NULL;
}

static int allocate(void **out, size_t bytes, int device) {
    LOCKED;
    *out = NULL;
    if (!bytes) return OK;
    if (bytes > DEVICE_BYTES || allocation_fails()) return OUT_OF_MEMORY;
    size_t padded = (bytes + 63) & ~(size_t)63, body = (padded + PAGE - 1) & ~(size_t)(PAGE - 1);
    char *mapping = mmap(NULL, body + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return OUT_OF_MEMORY;
    char *pages = mapping + PAGE;
    Block *block = malloc(sizeof *block);
    if (block) *block = (Block){pages, pages + body - padded, body, bytes, device};
    if (!block || mprotect(pages, body, PROT_READ | PROT_WRITE) || !tsearch(block, &blocks, compare)) {
        munmap(mapping, body + 2 * PAGE);
        free(block);
        return OUT_OF_MEMORY;
    }
    *out = memset(block->start, 0xFF, padded);
    if (strict && device != HOST) mprotect(pages, body, PROT_NONE);
    live_blocks++;
    return OK;
}
int hipMalloc(void **out, size_t bytes) { return allocate(out, bytes, current_device); }
int hipHostMalloc(void **out, size_t bytes, unsigned flags) { return allocate(out, bytes, HOST); }

static void forget(Block *block) {
    tdelete(block, &blocks, compare);
    munmap(block->pages - PAGE, block->body + 2 * PAGE);
    free(block);
}
/* Holds the address back for a while, or a stale pointer would soon name a new block. */
static void quarantine(Block *block) {
    static Block *held[QUARANTINED];
    static unsigned next;
    Block **slot = &held[next++ % QUARANTINED];
    if (*slot) forget(*slot);
    *slot = block;
    block->is_freed = true;
    mmap(block->pages, block->body, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}
int hipFree(void *pointer) {
    LOCKED;
    if (!pointer) return OK;
    Block *block = block_at(pointer);
    if (!block || block->start != pointer) misuse("free of %p, which is not the start of a block", pointer);
    if (block->is_freed) misuse("double free of %p", pointer);
    finish_device(block->device == HOST ? current_device : block->device);
    live_blocks--;
    if (block->body <= QUARANTINED_BYTES) quarantine(block);
    else forget(block);
    return OK;
}
int hipHostFree(void *pointer) { return hipFree(pointer); }
int hipMemPtrGetInfo(void *pointer, size_t *bytes) {
    LOCKED;
    Block *block = block_at(pointer);
    *bytes = block && !block->is_freed ? block->bytes : 0;
    return pointer && !*bytes ? INVALID_VALUE : OK;
}

Place place_of(const void *pointer) {
    Block *block = block_at(pointer);
    return !block ? PAGEABLE : block->device == HOST ? PINNED : ON_DEVICE;
}
/* Anything outside the blocks passes, since a kernel's pointers cannot be told from its numbers. */
void check_owner(const void *pointer) {
    Block *block = block_at(pointer);
    if (block && block->is_freed) misuse("use of %p after it was freed", pointer);
    if (block && block->device != HOST && block->device != current_device)
        misuse("memory of device %d is used on device %d", block->device, current_device);
}
void check_range(const void *pointer, size_t bytes) {
    Block *block = block_at(pointer);
    const char *first = pointer;
    if (!block) misuse("%p is not device memory", pointer);
    check_owner(pointer);
    if (first < block->start || bytes > block->bytes || (size_t)(first - block->start) > block->bytes - bytes)
        misuse("%zu bytes at %p overrun a block of %zu", bytes, pointer, block->bytes);
}

void expose(const void *pointer) {
    Block *block = strict ? block_at(pointer) : NULL;
    if (!block || block->is_exposed || block->is_freed || block->device == HOST) return;
    mprotect(block->pages, block->body, PROT_READ | PROT_WRITE);
    block->is_exposed = true;
    block->next_exposed = exposed;
    exposed = block;
}
void hide_exposed(void) {
    for (; exposed; exposed = exposed->next_exposed) {
        mprotect(exposed->pages, exposed->body, PROT_NONE);
        exposed->is_exposed = false;
    }
}
