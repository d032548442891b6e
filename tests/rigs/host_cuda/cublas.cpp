// cuBLAS's general matrix products, summed in fp32.
#include "include/narrow.h"
#include "rig.h"
#include <vector>

namespace host_cuda::blas {

enum Status { SUCCESS = 0, NOT_INITIALIZED = 1, INVALID_VALUE = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15 };
enum Type { F32 = 0, F16 = 2, BF16 = 14 };
enum Compute { COMPUTE_32F = 68, COMPUTE_32F_PEDANTIC = 69, COMPUTE_32F_FAST_TF32 = 77 };

struct Handle {
    Stream *stream = nullptr;
    bool tf32 = false;
};

// A batch of column-major matrices. `rows` and `columns` are counted after any transposition.
struct Matrices {
    void *data;
    int type;
    bool transposed;
    long rows, columns, leading, stride;

    long element_bytes() const { return type == F32 ? 4 : 2; }
    bool has_valid_leading() const { return leading >= std::max(1l, transposed ? columns : rows); }

    char *at(long batch, long row, long column) const {
        long offset = transposed ? row * leading + column : column * leading + row;
        return (char *)data + (batch * stride + offset) * element_bytes();
    }

    bool is_on_device(long batch) const {
        if (!rows || !columns) return true;
        char *start = at(batch, 0, 0), *end = at(batch, rows - 1, columns - 1) + element_bytes();
        return (size_t)start % element_bytes() == 0 && is_device_memory(start, end - start);
    }

    float get(long batch, long row, long column) const {
        char *from = at(batch, row, column);
        if (type == F32) return *(float *)from;
        return type == F16 ? from_f16(*(unsigned short *)from) : from_bf16(*(unsigned short *)from);
    }

    void set(long batch, long row, long column, float value) const {
        char *to = at(batch, row, column);
        if (type == F32) *(float *)to = value;
        else *(unsigned short *)to = type == F16 ? to_f16(value) : to_bf16(value);
    }
};

static void multiply(const Matrices &a, const Matrices &b, const Matrices &c, long batch, float alpha, float beta,
                     bool tf32) {
    using Strip = float __attribute__((vector_size(32)));
    auto operand = [=](float value) { return tf32 ? rounded(value, 10) : value; };
    long strips = (c.rows + 7) / 8, depth = alpha ? a.columns : 0;
    std::vector<Strip> left(strips * depth), sums;
    for (long k = 0; k < depth; k++)
        for (long row = 0; row < c.rows; row++) left[k * strips + row / 8][row % 8] = operand(a.get(batch, row, k));
    for (long column = 0; column < c.columns; column++) {
        sums.assign(strips, Strip{});
        for (long k = 0; k < depth; k++) {
            float right = operand(b.get(batch, k, column));
            for (long i = 0; i < strips; i++) sums[i] += left[k * strips + i] * right;
        }
        for (long row = 0; row < c.rows; row++)
            c.set(batch, row, column, alpha * sums[row / 8][row % 8] + (beta ? beta * c.get(batch, row, column) : 0));
    }
}

API cublasGemmStridedBatchedEx(Handle *handle, unsigned transpose_a, unsigned transpose_b, int m, int n, int k,
                               const float *alpha, void *a_data, int a_type, int lda, long a_stride, void *b_data,
                               int b_type, int ldb, long b_stride, const float *beta, void *c_data, int c_type, int ldc,
                               long c_stride, int batches, int compute, int) {
    if (!handle) return NOT_INITIALIZED;
    Matrices a{a_data, a_type, transpose_a != 0, m, k, lda, a_stride};
    Matrices b{b_data, b_type, transpose_b != 0, k, n, ldb, b_stride};
    Matrices c{c_data, c_type, false, m, n, ldc, c_stride};
    if (transpose_a > 2 || transpose_b > 2 || m < 0 || n < 0 || k < 0 || batches < 0 || !alpha || !beta)
        return refuse(INVALID_VALUE, "gemm: a bad operation, size or factor");
    if (!a.has_valid_leading() || !b.has_valid_leading() || !c.has_valid_leading())
        return refuse(INVALID_VALUE, "gemm: leading dimensions %d, %d, %d for m %d, n %d, k %d", lda, ldb, ldc, m, n,
                      k);
    if ((a_type != F32 && a_type != F16 && a_type != BF16) || b_type != a_type || (c_type != a_type && c_type != F32))
        return refuse(NOT_SUPPORTED, "gemm: types %d, %d and %d", a_type, b_type, c_type);
    if (compute != COMPUTE_32F && compute != COMPUTE_32F_PEDANTIC && compute != COMPUTE_32F_FAST_TF32)
        return refuse(NOT_SUPPORTED, "gemm: compute type %d", compute);
    if (!m || !n || !batches) return SUCCESS;
    bool tf32 = architecture() >= 80 && (compute == COMPUTE_32F_FAST_TF32 || (compute == COMPUTE_32F && handle->tf32));
    auto run = [=, alpha = *alpha, beta = *beta] {
        for (long batch = 0; batch < batches; batch++) {
            if (!a.is_on_device(batch) || !b.is_on_device(batch) || !c.is_on_device(batch))
                return refuse(LAUNCH_FAILED, "gemm: a matrix is misaligned, or not inside one allocation");
            multiply(a, b, c, batch, alpha, beta, tf32);
        }
        return 0;
    };
    return submit(handle->stream, {Work::KERNEL, run}) ? EXECUTION_FAILED : SUCCESS;
}

API cublasGemmEx(Handle *handle, unsigned transpose_a, unsigned transpose_b, int m, int n, int k, const float *alpha,
                 void *a, int a_type, int lda, void *b, int b_type, int ldb, const float *beta, void *c, int c_type,
                 int ldc, int compute, int algorithm) {
    return cublasGemmStridedBatchedEx(handle, transpose_a, transpose_b, m, n, k, alpha, a, a_type, lda, 0, b, b_type,
                                      ldb, 0, beta, c, c_type, ldc, 0, 1, compute, algorithm);
}

API cublasCreate_v2(Handle **handle) {
    if (driver_version() < CUDA_VERSION) return NOT_INITIALIZED;
    *handle = new Handle;
    return SUCCESS;
}

API cublasDestroy_v2(Handle *handle) {
    delete handle;
    return SUCCESS;
}

API cublasGetVersion_v2(Handle *, int *version) {
    *version = 130000;
    return SUCCESS;
}

API cublasSetMathMode(Handle *handle, int mode) {
    enum { TF32_TENSOR_OP_MATH = 3, MODE_WITHOUT_FLAGS = 15 };
    handle->tf32 = (mode & MODE_WITHOUT_FLAGS) == TF32_TENSOR_OP_MATH;
    return SUCCESS;
}

API cublasSetStream_v2(Handle *handle, Stream *stream) {
    handle->stream = stream;
    return SUCCESS;
}

API cublasSetWorkspace_v2(Handle *, void *start, size_t bytes) {
    if ((size_t)start % 256 == 0 && (!bytes || is_device_memory(start, bytes))) return SUCCESS;
    return refuse(INVALID_VALUE, "the workspace is misaligned, or not inside one allocation");
}

extern "C" const char *cublasGetStatusString(int status) {
    if (status == SUCCESS) return "success";
    if (status == NOT_INITIALIZED) return "the handle is not initialised";
    if (status == INVALID_VALUE) return "an invalid value";
    return status == NOT_SUPPORTED ? "not supported" : "execution failed";
}

} // namespace host_cuda::blas
