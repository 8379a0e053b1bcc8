// Gives the firmware one pixel for each three bytes of standard input.
#include <cstdio>

#include "model.h"

bool read_frame(model_input_t *rgb, int, int) { return std::fread(rgb, 1, 3, stdin) == 3; }
