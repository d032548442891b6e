/* Plain 128-bit vectors: NEON on Arm, SSE2 on x86. */
#include <string.h>

#define ENGINE engine_portable
#define LANES 4
#if defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif
#include "engine.h"
