// What a compiled kernel and the fake driver know of each other.
#pragma once

namespace host_cuda {

struct Index {
    unsigned x, y, z;
};

struct Place {
    Index thread, block, block_size, grid_size;
    void *shared;
};
extern const Place *place; // of the running thread

constexpr unsigned MOST_PARAMETER_BYTES = 4096;

// A module exports one of these for each kernel, as host_cuda_kernel_NAME.
struct Kernel {
    void (*call)(const void *parameter);
    unsigned parameter_bytes, max_threads;
};

enum class Operands { f16, bf16, tf32 };

[[noreturn]] void fail(const char *why);
void sync_block();
void sync_some(unsigned name, unsigned threads);
void sync_cluster();
unsigned shuffle(unsigned value, unsigned source_lane);
void mma(Operands type, float *sum, unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1);
void matrix_product(Operands type, float *sums, const unsigned *rows, const void *columns, unsigned column_count);
void before_load();
void after_store();
void barrier_init(void *barrier, unsigned arrivals);
void barrier_expect(void *barrier, unsigned bytes);
bool barrier_passed(void *barrier, unsigned parity);
void bulk_copy(void *to, const void *from, unsigned bytes, void *barrier);
void send_packet(unsigned rank, void *to, void *barrier, const void *packet);

} // namespace host_cuda
