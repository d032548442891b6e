/* rocBLAS's matrix products. Matrices are column-major. */
#include "rig.h"

enum { NO_TRANS = 111, F16 = 150, F32 = 151, I8 = 160, I32 = 162, BF16 = 168 };
enum { NOT_IMPLEMENTED = 2, MEMORY_ERROR = 5, INTERNAL_ERROR = 6 };
typedef struct {
    void *stream;
    int device;
    Mark last_product;
} Handle;
static long live_handles;
long host_rocm_live_blas_handles(void) { return live_handles; }

int rocblas_create_handle(Handle **out) {
    LOCKED;
    if (!(*out = malloc(sizeof **out))) return MEMORY_ERROR;
    **out = (Handle){NULL, current_device};
    live_handles++;
    return OK;
}
int rocblas_destroy_handle(Handle *h) {
    LOCKED;
    live_handles--;
    free(h);
    return OK;
}
/* The real one asks HIP whether the old stream and the new one are capturing a graph. */
int rocblas_set_stream(Handle *h, void *stream) {
    LOCKED;
    if (!stream_exists(h->stream)) misuse("stream %p was destroyed while a rocBLAS handle still had it", h->stream);
    if (!stream_exists(stream)) misuse("%p is not a stream, or was destroyed", stream);
    h->stream = stream;
    return OK;
}
int rocblas_get_atomics_mode(void *h, int *mode) {
    *mode = 0;
    return OK;
}
int rocblas_set_atomics_mode(void *h, int mode) { return OK; }

typedef struct {
    const void *data;
    int type;
    size_t down, across; /* strides */
} Matrix;
static Matrix matrix(const void *data, int type, int transpose, size_t leading) {
    return transpose == NO_TRANS ? (Matrix){data, type, 1, leading} : (Matrix){data, type, leading, 1};
}
/* 0 for a type that is not served. */
static size_t size_of(int type) {
    return type == I8 ? 1 : type == F16 || type == BF16 ? 2 : type == F32 || type == I32 ? 4 : 0;
}
typedef union {
    float value;
    uint32_t bits;
} Float;
static double load(const void *p, int type, size_t i) {
    if (type == F32) return ((const float *)p)[i];
    if (type == F16) return (float)((const _Float16 *)p)[i];
    if (type == BF16) return (Float){.bits = (uint32_t)((const uint16_t *)p)[i] << 16}.value;
    return type == I8 ? ((const int8_t *)p)[i] : ((const int32_t *)p)[i];
}
static uint16_t nearest_bfloat16(Float x) {
    return x.value != x.value ? 0x7FC0 : (x.bits + 0x7FFF + (x.bits >> 16 & 1)) >> 16;
}
static void store(void *p, int type, size_t i, double value) {
    if (type == F32) ((float *)p)[i] = value;
    else if (type == F16) ((_Float16 *)p)[i] = (float)value;
    else if (type == BF16) ((uint16_t *)p)[i] = nearest_bfloat16((Float){value});
    else ((int32_t *)p)[i] = value;
}
static double at(Matrix m, size_t i, size_t j) { return load(m.data, m.type, i * m.down + j * m.across); }

/* d = alpha a b + beta c, where a is m by k and b is k by n. */
typedef struct {
    size_t m, n, k;
    float alpha, beta;
    Matrix a, b, c, d;
} Product;
static void run_product(void *arguments) {
    const Product p = *(Product *)arguments;
    expose(p.a.data), expose(p.b.data), expose(p.c.data), expose(p.d.data);
    for (size_t j = 0; j < p.n; j++)
        for (size_t i = 0; i < p.m; i++) {
            double sum = 0;
            for (size_t l = 0; l < p.k; l++) sum += at(p.a, i, l) * at(p.b, l, j);
            double value = p.alpha * sum + (p.beta ? p.beta * at(p.c, i, j) : 0);
            store((void *)p.d.data, p.d.type, i * p.d.down + j * p.d.across, value);
        }
}
static void check_matrix(Matrix m, size_t rows, size_t columns) {
    if (rows && columns) check_range(m.data, ((rows - 1) * m.down + (columns - 1) * m.across + 1) * size_of(m.type));
}
static int queue_product(Handle *h, Product p) {
    LOCKED;
    if (h->device != current_device) misuse("a handle of device %d is used on device %d", h->device, current_device);
    if (!p.m || !p.n) return OK;
    check_matrix(p.a, p.m, p.k);
    check_matrix(p.b, p.k, p.n);
    if (p.beta) check_matrix(p.c, p.m, p.n);
    check_matrix(p.d, p.m, p.n);
    if (launch_fails()) return INTERNAL_ERROR;
    /* Before ROCm 7.1 all of a handle's products share one workspace. */
    Mark product = submit(h->stream, run_product, &p, sizeof p);
    if (may_overlap(h->last_product, product) && !ignored("hipStreamWaitEvent"))
        misuse("a rocBLAS handle is used on a stream that does not wait for its work on another");
    h->last_product = product;
    return OK;
}
int rocblas_gemm_ex(Handle *h, int ta, int tb, int m, int n, int k, const void *alpha, const void *a, int a_type,
                    int lda, const void *b, int b_type, int ldb, const void *beta, const void *c, int c_type, int ldc,
                    void *d, int d_type, int ldd, int compute, int algo, int solution, unsigned flags) {
    if (!size_of(a_type) || !size_of(compute)) return NOT_IMPLEMENTED;
    float scale = load(alpha, compute, 0) * product_fault(k, &n);
    return queue_product(h, (Product){m, n, k, scale, load(beta, compute, 0), matrix(a, a_type, ta, lda),
                                      matrix(b, b_type, tb, ldb), matrix(c, c_type, NO_TRANS, ldc),
                                      matrix(d, d_type, NO_TRANS, ldd)});
}
static void *advance(const void *p, int type, int64_t elements) { return (char *)p + elements * size_of(type); }
int rocblas_gemm_strided_batched_ex(Handle *h, int ta, int tb, int m, int n, int k, const void *alpha, const void *a,
                                    int a_type, int lda, int64_t a_step, const void *b, int b_type, int ldb,
                                    int64_t b_step, const void *beta, const void *c, int c_type, int ldc,
                                    int64_t c_step, void *d, int d_type, int ldd, int64_t d_step, int count,
                                    int compute, int algo, int solution, unsigned flags) {
    int status = OK;
    for (int i = 0; i < count && status == OK; i++)
        status = rocblas_gemm_ex(h, ta, tb, m, n, k, alpha, advance(a, a_type, i * a_step), a_type, lda,
                                 advance(b, b_type, i * b_step), b_type, ldb, beta, advance(c, c_type, i * c_step),
                                 c_type, ldc, advance(d, d_type, i * d_step), d_type, ldd, compute, algo, solution,
                                 flags);
    return status;
}
int rocblas_sgemv(Handle *h, int t, int m, int n, const float *alpha, const float *a, int lda, const float *x, int incx,
                  const float *beta, float *y, int incy) {
    size_t rows = t == NO_TRANS ? m : n, columns = t == NO_TRANS ? n : m;
    Matrix in = {x, F32, incx}, out = {y, F32, incy};
    return queue_product(h, (Product){rows, 1, columns, *alpha, *beta, matrix(a, F32, t, lda), in, out, out});
}
