// A stand-in. TFLite Micro ends each message with a new line.
#pragma once
#include <cstdio>

#define MicroPrintf(...) (std::printf(__VA_ARGS__), std::puts(""))
