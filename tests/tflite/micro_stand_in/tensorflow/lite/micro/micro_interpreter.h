// A stand-in with the signatures that examples/firmware.cc uses. Its scores are its first pixel.
#pragma once
#include <cstddef>
#include <cstdint>

#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"

namespace tflite {

struct Model;
inline const Model *GetModel(const void *file) { return static_cast<const Model *>(file); }

class MicroInterpreter {
 public:
  MicroInterpreter(const Model *, const MicroOpResolver &, uint8_t *arena, size_t size)
      : arena_(arena), size_(size) {}
  TfLiteStatus AllocateTensors() { return kTfLiteOk; }
  TfLiteStatus Invoke() { return kTfLiteOk; }
  size_t arena_used_bytes() const { return size_; }
  template <class T>
  T *typed_input_tensor(int) { return reinterpret_cast<T *>(arena_); }
  template <class T>
  T *typed_output_tensor(int) { return reinterpret_cast<T *>(arena_); }

 private:
  uint8_t *arena_;
  size_t size_;
};

}  // namespace tflite
