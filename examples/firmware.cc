// Names what a camera sees, with TFLite Micro. Build it with the model.c and model.h that this writes:
//
//   python -m trainers.export --model=runs/photos --data=photos --output=model.tflite --c_source

#include "model.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_log.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"

// Yours to write. It scales the next frame to this size, and returns false if there is none.
bool read_frame(model_input_t *rgb, int width, int height);

alignas(16) static uint8_t arena[MODEL_ARENA_SIZE];

int main() {
  static tflite::MicroMutableOpResolver<MODEL_OPERATOR_COUNT> resolver;
  if (!model_add_operators(resolver)) return 1;
  static tflite::MicroInterpreter interpreter(tflite::GetModel(model_data), resolver, arena,
                                              sizeof arena);
  if (interpreter.AllocateTensors() != kTfLiteOk) return 1;
  MicroPrintf("The arena uses %d bytes.", static_cast<int>(interpreter.arena_used_bytes()));

  model_input_t *rgb = interpreter.typed_input_tensor<model_input_t>(0);
  const model_output_t *scores =
      interpreter.typed_output_tensor<model_output_t>(MODEL_PROBABILITIES_INDEX);
  // A run overwrites its input, so every pixel is filled in again for each frame.
  while (read_frame(rgb, MODEL_INPUT_WIDTH, MODEL_INPUT_HEIGHT)) {
    if (interpreter.Invoke() != kTfLiteOk) return 1;
    // A tie goes to the first class, as it did when the file was verified.
    int best = 0;
    for (int index = 1; index < MODEL_LABEL_COUNT; index++) {
      if (scores[index] > scores[best]) best = index;
    }
    float score = (scores[best] - MODEL_PROBABILITIES_ZERO_POINT) * MODEL_PROBABILITIES_SCALE;
    MicroPrintf("%s: %d percent", model_labels[best], static_cast<int>(100 * score));
  }
  return 0;
}
