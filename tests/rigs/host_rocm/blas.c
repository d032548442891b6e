/* rocBLAS's matrix products. Matrices are column-major. */
#include "rig.h"

enum { NO_TRANS = 111, F16 = 150, F32 = 151, NOT_IMPLEMENTED = 2, MEMORY_ERROR = 5, INTERNAL_ERROR = 6 };
typedef struct {
    void *stream;
    int device;
} Handle;
int rocblas_create_handle(Handle **out) {
    if (!(*out = malloc(sizeof **out))) return MEMORY_ERROR;
    **out = (Handle){NULL, current_device};
    return OK;
}
int rocblas_destroy_handle(Handle *h) {
    free(h);
    return OK;
}
int rocblas_set_stream(Handle *h, void *stream) {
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
static float load(const void *p, int type, size_t i) {
    return type == F16 ? (float)((const _Float16 *)p)[i] : ((const float *)p)[i];
}
static float at(Matrix m, size_t i, size_t j) { return load(m.data, m.type, i * m.down + j * m.across); }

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
            for (size_t l = 0; l < p.k; l++) sum += (double)at(p.a, i, l) * at(p.b, l, j);
            float value = p.alpha * sum + (p.beta ? p.beta * at(p.c, i, j) : 0);
            size_t index = i * p.d.down + j * p.d.across;
            if (p.d.type == F16) ((_Float16 *)p.d.data)[index] = value;
            else ((float *)p.d.data)[index] = value;
        }
}
static void check_matrix(Matrix m, size_t rows, size_t columns) {
    if (rows && columns)
        check_range(m.data, ((rows - 1) * m.down + (columns - 1) * m.across + 1) * (m.type == F16 ? 2 : 4));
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
    submit(h->stream, run_product, &p, sizeof p);
    return OK;
}
int rocblas_gemm_ex(Handle *h, int ta, int tb, int m, int n, int k, const void *alpha, const void *a, int a_type,
                    int lda, const void *b, int b_type, int ldb, const void *beta, const void *c, int c_type, int ldc,
                    void *d, int d_type, int ldd, int compute, int algo, int solution, unsigned flags) {
    if ((a_type != F16 && a_type != F32) || (compute != F16 && compute != F32)) return NOT_IMPLEMENTED;
    float scale = load(alpha, compute, 0) * product_fault(k, &n);
    return queue_product(h, (Product){m, n, k, scale, load(beta, compute, 0), matrix(a, a_type, ta, lda),
                                      matrix(b, b_type, tb, ldb), matrix(c, c_type, NO_TRANS, ldc),
                                      matrix(d, d_type, NO_TRANS, ldd)});
}
int rocblas_sgemv(Handle *h, int t, int m, int n, const float *alpha, const float *a, int lda, const float *x, int incx,
                  const float *beta, float *y, int incy) {
    size_t rows = t == NO_TRANS ? m : n, columns = t == NO_TRANS ? n : m;
    Matrix in = {x, F32, incx}, out = {y, F32, incy};
    return queue_product(h, (Product){rows, 1, columns, *alpha, *beta, matrix(a, F32, t, lda), in, out, out});
}
