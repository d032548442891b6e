/* Functions that the library or the driver links, and that the operations on the rig do not need. */
#include "rig.h"

int roctxRangePushA(const char *name) { return 0; }
int roctxRangePop(void) { return 0; }

#define UNREACHED(name)                                                                                                \
    int name() { misuse(#name " is not served"); }
// clang-format off
UNREACHED(hipModuleLaunchCooperativeKernel) UNREACHED(rocblas_gemm_ex3) UNREACHED(rocblas_gemm_strided_batched_ex3)
UNREACHED(rocrand_create_generator) UNREACHED(rocrand_destroy_generator)
UNREACHED(rocrand_generate_uniform) UNREACHED(rocrand_generate_uniform_double) UNREACHED(rocrand_generate_uniform_half)
UNREACHED(rocrand_set_offset) UNREACHED(rocrand_set_ordering) UNREACHED(rocrand_set_seed)
