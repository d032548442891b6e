#if defined(__x86_64__)
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define ENGINE engine_avx2
#define LANES 8
#define REGISTERS 16
#define VECTOR_MAX _mm256_max_ps
#include "engine.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
