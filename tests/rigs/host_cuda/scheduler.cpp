// Runs a kernel's threads as fibers, in an unfair pseudo-random order, and turns their faults into a failed launch.
#include "threads.h"
#include <csetjmp>
#include <csignal>
#include <deque>
#include <numeric>
#include <sys/mman.h>
#include <vector>

extern "C" __attribute__((visibility("hidden"))) void switch_stack(void **save, void *resume);
asm(R"(
    .pushsection .text
switch_stack:
    .irp register, rbx, rbp, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbp, rbx
    pop %\register
    .endr
    ret
    .popsection
)");

namespace host_cuda {

constexpr size_t STACK_BYTES = 128 * 1024 + 320; // not a power of two, or all stacks would share a few cache sets
constexpr size_t MAX_IDLE_YIELDS = 1 << 22;

const Place *place;
static const Launch *launch;
static void *scheduler_stack;
static size_t random_state, progress, idle_yields, live_threads;
static sigjmp_buf on_failure;
static const char *failure;

static unsigned random_below(unsigned limit) {
    random_state = random_state * 6364136223846793005 + 1442695040888963407;
    return (random_state >> 32) * limit >> 32;
}

bool one_in(unsigned chances) { return !random_below(chances); }

static std::vector<unsigned> random_order(unsigned count) {
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (unsigned i = count; i > 1; i--) std::swap(order[i - 1], order[random_below(i)]);
    return order;
}

void note_progress() {
    progress++;
    idle_yields = 0;
}

void fail(const char *why) {
    failure = why;
    siglongjmp(on_failure, 1);
}

// Switching

// Leave the current stack for the warp's next ready lane, or for the scheduler if it has none.
static void switch_within(Warp &warp, void **save) {
    if (!warp.ready) return switch_stack(save, scheduler_stack);
    unsigned later = warp.ready >> warp.first_lane << warp.first_lane;
    Thread &next = warp.threads[__builtin_ctz(later ? later : warp.ready)];
    place = &next.place;
    switch_stack(save, next.stack_pointer);
}

void wait_in(unsigned &mask) {
    Thread &thread = self();
    mask |= 1u << thread.lane;
    thread.warp->ready &= ~(1u << thread.lane);
    switch_within(*thread.warp, &thread.stack_pointer);
}

void yield() {
    if (++idle_yields > MAX_IDLE_YIELDS) fail("deadlock: threads poll, and nothing is written");
    wait_in(self().warp->yielded);
}

static void thread_main() {
    launch->kernel->call(launch->parameter);
    leave_meetings();
    live_threads--;
    note_progress();
    unsigned exited = 0;
    wait_in(exited);
}

// Scheduling

// A warp's turn lasts until all its lanes wait or yield. Returns whether it had any to run.
static bool run_warp(Warp &warp) {
    warp.ready |= warp.yielded;
    warp.yielded = 0;
    if (!warp.ready) return false;
    warp.first_lane = random_below(32);
    switch_within(warp, &scheduler_stack);
    return true;
}

// Most turns of a block last for as long as it gets anywhere, so that it runs as far ahead as it can.
static bool run_block(Block &block, const Warp *held) {
    bool ran = false;
    for (bool again = true; again;) {
        size_t before = progress;
        // Not random_order(): a failure jumps out of here, past any destructor.
        unsigned first = random_below(block.warp_count), step = one_in(2) ? 1 : block.warp_count - 1;
        for (unsigned i = 0; i < block.warp_count; i++) {
            Warp &warp = block.warps[(first + i * step) % block.warp_count];
            if (&warp != held) ran |= run_warp(warp);
        }
        again = progress != before && !one_in(8);
    }
    return ran;
}

// The blocks that are alive together: a cluster, or a cooperative grid.
class Group {
    std::vector<Cluster> clusters;
    std::vector<Block> blocks;
    std::vector<Warp> warps;
    std::vector<Thread> threads;
    std::deque<Guarded> shared;
    std::vector<unsigned> order;

    // Kept between launches, because touching new pages costs more than most kernels.
    char *stacks() {
        static char *start;
        static size_t count;
        if (count >= threads.size()) return start;
        if (count) munmap(start, count * STACK_BYTES);
        count = 0;
        start = (char *)mmap(nullptr, threads.size() * STACK_BYTES, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
        if (start == MAP_FAILED) fail("the host has no memory for stacks");
        count = threads.size();
        madvise(start, count * STACK_BYTES, MADV_NOHUGEPAGE);
        return start;
    }

    void start_block(unsigned slot, size_t number) {
        const Index &grid = launch->grid;
        Index index{unsigned(number % grid.x), unsigned(number / grid.x % grid.y), unsigned(number / grid.x / grid.y)};
        unsigned size = launch->threads, warp_count = warps.size() / blocks.size();
        Guarded &memory = shared[slot];
        if (!memory.data) fail("the host has no memory left");
        std::fill_n(memory.data, memory.size, '\xFF');
        Block &block = blocks[slot];
        block = {{size, 0}, &clusters[slot / launch->cluster], &memory, &warps[slot * warp_count], warp_count};
        for (unsigned i = 0; i < size; i++) {
            Thread &thread = threads[slot * size + i];
            Warp &warp = block.warps[i / 32];
            if (i % 32 == 0) warp = {0, 0, 0, 0, 0, 0, 0, &thread, &block, nullptr, {}, {}, {}};
            warp.ready = warp.live |= 1u << i % 32;
            // What switch_stack pops: six registers, and an address to return to as if it had been called.
            auto top = (void **)(stacks() + (slot * size + i + 1) * STACK_BYTES);
            top[-2] = (void *)thread_main;
            thread = {{{i, 0, 0}, index, {size, 1, 1}, grid, memory.data}, top - 8, &warp, i % 32};
        }
    }

    bool run_round(const Block *held_block, const Warp *held_warp) {
        bool ran = false;
        order = random_order(blocks.size());
        for (unsigned slot : order)
            if (&blocks[slot] != held_block) ran |= run_block(blocks[slot], held_warp);
        return ran;
    }

  public:
    explicit Group(unsigned size)
        : clusters(size / launch->cluster), blocks(size), warps(size * ((launch->threads + 31) / 32)),
          threads(size * launch->threads) {
        for (unsigned i = 0; i < size; i++) shared.emplace_back(launch->shared_bytes, 128);
    }

    void run(size_t first_block) {
        for (unsigned i = 0; i < clusters.size(); i++)
            clusters[i] = {{launch->cluster * launch->threads, 0}, &blocks[i * launch->cluster], launch->cluster};
        for (unsigned slot = 0; slot < blocks.size(); slot++) start_block(slot, first_block + slot);
        live_threads = threads.size();
        while (live_threads) {
            // Hold back a warp, and maybe a block, until the others can get no further without them.
            const Block *held_block = one_in(2) ? &blocks[random_below(blocks.size())] : nullptr;
            const Warp *held_warp = &warps[random_below(warps.size())];
            for (size_t before = progress - 1; before != progress;) {
                before = progress;
                run_round(held_block, held_warp);
            }
            if (live_threads && !run_round(nullptr, nullptr)) fail("deadlock: every thread waits for another");
        }
        place = nullptr;
        for (Guarded &memory : shared)
            if (memory.was_overrun()) fail("a write outside shared memory");
    }
};

// Faults

// While one exists, a fault on its thread fails the launch. Another thread's goes to the handler that was there before.
class FaultCatcher {
    static constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    static inline struct sigaction previous[NSIG];
    static inline pthread_t owner;

    static void handle(int signal) {
        if (!pthread_equal(pthread_self(), owner)) sigaction(signal, &previous[signal], nullptr);
        else if (signal == SIGILL) fail("a misaligned access"); // the sanitizer's trap
        else if (signal == SIGFPE) fail("an integer division by zero");
        else fail("an access out of bounds");
    }

  public:
    FaultCatcher() {
        owner = pthread_self();
        struct sigaction action = {};
        action.sa_handler = handle;
        for (int signal : SIGNALS) sigaction(signal, &action, &previous[signal]);
    }
    ~FaultCatcher() {
        for (int signal : SIGNALS) sigaction(signal, &previous[signal], nullptr);
    }
};

int execute(const Launch &job) {
    static size_t launches;
    random_state = ((size_t)setting("HOST_CUDA_SEED", 0) << 32) + launches++;
    launch = &job;
    place = nullptr;
    note_progress();
    size_t blocks = (size_t)job.grid.x * job.grid.y * job.grid.z, together = job.cooperative ? blocks : job.cluster;
    Group group(together);
    std::vector<unsigned> order = random_order(blocks / together);
    FaultCatcher catcher;
    if (!sigsetjmp(on_failure, true)) {
        for (unsigned number : order) group.run(number * together);
        if (!device_memory_was_overrun()) return SUCCESS;
        failure = "a write outside an allocation";
    }
    device_memory_was_overrun();
    if (!place) return refuse(LAUNCH_FAILED, "%s: %s", job.name, failure);
    auto [x, y, z] = place->block;
    return refuse(LAUNCH_FAILED, "%s, block (%u, %u, %u), thread %u: %s", job.name, x, y, z, place->thread.x, failure);
}

} // namespace host_cuda
