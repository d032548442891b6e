/* Packing a matrix from MIOpen's layout, [gates * hidden][parts * width], into the forms of rnn.h.
 *
 * The input matrix above a two-way layer has two parts, one for each direction below; any other matrix has one. The
 * padding is never written, so `to` must hold zeros beforehand. */
#include <string.h>

#include "buffers.h"

#define EXPONENT_MASK 0x7F800000 /* of a float */
#define EXPONENT_ONE 0x00800000

/* The forward form: [strip of gates][k][STRIP], where k runs over the matrix's columns, and each part is padded to
 * `padded` of them. Returns whether all values are finite. */
EXPORT int rnn_pack(const float *matrix, Index gates, Index hidden, Index parts, Index width, Index padded, float *to) {
    uint32_t overflows = 0;
    for (Index unit = 0; unit < hidden; unit += STRIP)
        for (Index gate = 0; gate < gates; gate++)
            for (Index part = 0; part < parts; part++, to += padded * STRIP) {
                const float *from = matrix + ((gate * hidden + unit) * parts + part) * width;
                for (Index k = 0; k < width; k += STRIP) /* a square at a time, so that each line is read once */
                    for (Index row = 0; row < min(STRIP, hidden - unit); row++)
                        for (Index i = k; i < min(k + STRIP, width); i++)
                            to[i * STRIP + row] = from[row * parts * width + i];
                for (Index i = 0; i < width * STRIP; i++) {
                    uint32_t bits;
                    memcpy(&bits, to + i, sizeof bits);
                    /* Only the exponent of infinity and NaN, which is all ones, carries into the top bit. */
                    overflows |= (bits & EXPONENT_MASK) + EXPONENT_ONE;
                }
            }
    return !(overflows >> 31);
}

/* The backward form: [strip of columns][k][STRIP], where k runs over the gates. A strip is `depth` values of k long. */
EXPORT void rnn_pack_back(const float *matrix, Index gates, Index hidden, Index parts, Index width, Index depth,
                          float *to) {
    for (Index unit = 0; unit < hidden; unit += STRIP)
        for (Index gate = 0; gate < gates; gate++, to += STRIP * STRIP)
            for (Index part = 0, strip = 0; part < parts; part++)
                for (Index column = 0; column < width; column += STRIP, strip++)
                    for (Index row = 0; row < min(STRIP, hidden - unit); row++) {
                        const float *from = matrix + ((gate * hidden + unit + row) * parts + part) * width + column;
                        float *line = to + (strip * depth + row) * STRIP;
                        if (column + STRIP <= width) memcpy(line, from, STRIP * sizeof *to);
                        else memcpy(line, from, (width - column) * sizeof *to);
                    }
}
