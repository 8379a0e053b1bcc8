// A stand-in that prints each operator as it is added. The methods have TFLite Micro's names.
#pragma once
#include <cstdio>

enum TfLiteStatus { kTfLiteOk = 0, kTfLiteError = 1 };

#define ADDS(method, code) \
  TfLiteStatus method() { return std::puts(#code) >= 0 && ++added_ <= room ? kTfLiteOk : kTfLiteError; }

namespace tflite {

class MicroOpResolver {};

template <unsigned int room>
class MicroMutableOpResolver : public MicroOpResolver {
 public:
  ADDS(AddConv2D, CONV_2D)
  ADDS(AddFullyConnected, FULLY_CONNECTED)
  ADDS(AddMaxPool2D, MAX_POOL_2D)
  ADDS(AddMean, MEAN)
  ADDS(AddQuantize, QUANTIZE)
  ADDS(AddSoftmax, SOFTMAX)

 private:
  unsigned int added_ = 0;
};

}  // namespace tflite
