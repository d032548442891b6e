/* The passes, compiled once for each instruction set. The isa_*.c file sets ENGINE, LANES and REGISTERS. */
#include "backward_data.h"
#include "backward_weights.h"
#include "forward.h"

const Engine ENGINE = {forward, backward_data, backward_weights};
