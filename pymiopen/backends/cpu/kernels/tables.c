/* The index tables of a plan. rnn.h says what each one holds. */
#include "buffers.h"

/* The caller's row for one step of a sequence, in a padded layout. */
static Index padded_row(const Plan *p, Index step, Index sequence) {
    return p->layout == BATCH_FIRST ? sequence * p->steps + step : step * p->batch + sequence;
}

EXPORT Index rnn_table_entries(const Plan *p) { return table_entries(p); }

EXPORT void rnn_fill_tables(Plan *p, const Index *batch_sizes, const Index *sorted_order, Index *room) {
    Index *step_start = room;
    Index *order = step_start + p->steps + 1;
    Index *row_index = order + p->batch;
    Index *previous = row_index + p->rows;
    Index *previous_in_reverse = previous + p->rows;
    Index *last = previous_in_reverse + p->rows;
    Index *last_in_reverse = last + p->batch;
    Index *padding = last_in_reverse + p->batch;
    p->step_start = step_start;
    p->order = order;
    p->row_index = row_index;
    p->previous = previous;
    p->last = last;
    p->padding = padding;

    for (Index rank = 0; rank < p->batch; rank++) {
        order[rank] = sorted_order ? sorted_order[rank] : rank;
        last[rank] = last_in_reverse[rank] = rank - p->batch; /* a sequence of no steps ends in its initial state */
    }
    Index row = 0;
    for (Index step = 0; step < p->steps; step++) {
        const Index size = batch_sizes ? batch_sizes[step] : p->batch;
        step_start[step] = row;
        for (Index rank = 0; rank < size; rank++, row++) {
            row_index[row] = p->layout == PACKED ? row : padded_row(p, step, order[rank]);
            previous[row] = last[rank];
            previous_in_reverse[row] = rank - p->batch; /* unless the sequence has another step */
            if (step > 0) previous_in_reverse[last[rank]] = row;
            else last_in_reverse[rank] = row;
            last[rank] = row;
        }
        if (p->layout != PACKED)
            for (Index rank = size; rank < p->batch; rank++) *padding++ = padded_row(p, step, order[rank]);
    }
    step_start[p->steps] = row;
}
