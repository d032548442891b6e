#if defined(__x86_64__)
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,avx512f,avx512dq"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,avx512f,avx512dq")
#endif

#define ENGINE engine_avx512
#define LANES 16
#define REGISTERS 32
#define VECTOR_MAX _mm512_max_ps
#include "engine.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
