/* The most that the cores can do: nothing but independent multiply-adds, in as many registers as the CPU engine's
 * matrix product uses. peak.py compiles this, and sets LANES to the floats in a vector. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

#if LANES == 16 || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif
#define ACCUMULATORS (REGISTERS * 3 / 4)

typedef float Vector __attribute__((vector_size(4 * LANES)));

typedef struct {
    uint64_t flops;      /* for each thread to do */
    atomic_int ready;    /* helper threads that have warmed up */
    atomic_int go;       /* set when the clock has started */
    atomic_int finished; /* helper threads that have done their work */
} Run;

static Vector splat(float value) { return value - (Vector){0}; }

static void multiply_add(uint64_t flops) {
    volatile float opaque = 0.5f; /* so that the compiler neither knows the factor nor drops the result */
    Vector factor = splat(opaque);
    Vector sums[ACCUMULATORS];
    for (int i = 0; i < ACCUMULATORS; i++) sums[i] = splat(i);
    for (uint64_t done = 0; done < flops; done += 2 * LANES * ACCUMULATORS)
#pragma GCC unroll 32
        for (int i = 0; i < ACCUMULATORS; i++) sums[i] = sums[i] * factor + factor;
    Vector total = splat(0);
    for (int i = 0; i < ACCUMULATORS; i++) total += sums[i];
    opaque = total[0] + total[LANES - 1];
}

static void wait_until(atomic_int *counter, int value) {
    while (*counter != value) sched_yield();
}

static void *helper(void *run_pointer) {
    Run *run = run_pointer;
    multiply_add(run->flops);
    run->ready++;
    wait_until(&run->go, 1);
    multiply_add(run->flops);
    run->finished++;
    return NULL;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* Have that many threads, the caller's among them, do `flops` operations each. Writes the time, which leaves out
 * starting and ending the threads. Returns 0, or the error from starting one. */
int time_multiply_adds(int threads, uint64_t flops, double *seconds) {
    Run run = {.flops = flops};
    pthread_t helpers[threads];
    int started = 0;
    int error = 0;
    while (started < threads - 1) {
        error = pthread_create(&helpers[started], NULL, helper, &run);
        if (error) break;
        started++;
    }
    /* A new thread may start on a busy core. An untimed first round gives the system time to spread them out. */
    multiply_add(flops);
    wait_until(&run.ready, started);

    double start = now();
    run.go = 1;
    multiply_add(flops);
    wait_until(&run.finished, started);
    *seconds = now() - start;

    for (int i = 0; i < started; i++) pthread_join(helpers[i], NULL);
    return error;
}
