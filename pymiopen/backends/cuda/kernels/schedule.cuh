// Which row of the arrays holds each step of each sequence. A sequence's rank is its position when the batch is sorted
// longest first. schedule.py makes the tables.
#pragma once
#include "types.cuh"

// The host writes every field of a kernel's argument as 8 bytes, which is why smaller fields have alignas(8).
struct Schedule {
    const int *starts;  // the row of rank 0 at each step. It may be read up to 8 steps beyond either end
    const int *lengths; // each rank's length; null if all sequences have all steps
    const int *order;   // each rank's index in the batch; null if the batch is already in that order
    alignas(8) int steps, sequences;
    alignas(8) int sequence_stride; // the rows from one rank to the next, within a step

    DEVICE int length(int rank) const {
        if (rank >= sequences) return 0;
        return lengths ? lengths[rank] : steps;
    }
    DEVICE int sequence(int rank) const { return order ? order[rank] : rank; }
};
