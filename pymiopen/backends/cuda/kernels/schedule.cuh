// Which row of the arrays holds each step of each sequence. Sequences are known by their rank, longest first.
#pragma once
#include "types.cuh"

// The host fills every field of a kernel's argument as 8 bytes.
struct Schedule {
    const int *starts;          // the row of rank 0 at each step. It may be read up to 8 steps beyond either end
    const int *lengths, *order; // by rank; null if every sequence has every step
    alignas(8) int steps, sequences, sequence_stride;

    DEVICE int length(int rank) const { return rank >= sequences ? 0 : lengths ? lengths[rank] : steps; }
    DEVICE int sequence(int rank) const { return order ? order[rank] : rank; }
};
