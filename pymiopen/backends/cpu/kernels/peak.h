/* Nothing but independent multiply-adds, for the benchmark to measure the most that the cores can do. */
#pragma once
#include "product.h"

/* Each thread does `seed` floating-point operations, and leaves a sum in its place in `reserve`. */
static void peak(const Arguments *a, Worker *worker) {
    Vector sums[ACCUMULATORS], factor = splat(a->reserve[worker->id]), total = splat(0);
    for (int i = 0; i < ACCUMULATORS; i++) sums[i] = splat(i);
    for (uint64_t done = 0; done < a->seed; done += 2 * LANES * ACCUMULATORS)
#pragma GCC unroll 32
        for (int i = 0; i < ACCUMULATORS; i++) sums[i] = sums[i] * factor + factor;
    for (int i = 0; i < ACCUMULATORS; i++) total += sums[i];
    a->reserve[worker->id] = total[0] + total[LANES - 1];
}
