"""DINOv2's features against those of Hugging Face's `transformers`, on the same photos.

NIN_KERAS_DATA=FOLDER python -m benchmarks.dinov2
"""

from typing import Any

import keras
import numpy as np

from benchmarks.commands import reference_data
from nin_keras import DINOv2
from nin_keras.data import read_image
from nin_keras.models.backbones.dinov2 import FILE
from nin_keras.resizing import resize

# Height, width, and the number of photos. At 518 px, the positions are not resized.
CASES = ((168, 168, 10), (126, 224, 10), (518, 518, 1))
# Those of the hub's preprocessor_config.json.
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def reference_tokens(images: np.ndarray) -> np.ndarray:
    import torch
    from transformers import Dinov2Model

    # In plain PyTorch: by default it would fetch compiled kernels from the hub.
    model: Any = Dinov2Model.from_pretrained(
        FILE.repository, revision=FILE.revision, use_kernels=False
    )
    pixels = ((images / 255 - MEAN) / DEVIATION).transpose(0, 3, 1, 2).astype(np.float32)
    with torch.no_grad():
        return model(torch.tensor(pixels)).last_hidden_state.numpy()


def main() -> None:
    files = sorted((reference_data() / "imagenet-sample/val").glob("*/*"))
    for height, width, count in CASES:
        images = np.stack([resize(read_image(file), height, width) for file in files[:count]])
        shape, tokens = (height, width, 3), reference_tokens(images)
        model = DINOv2(weights="lvd142m", include_top=False, pooling="token", input_shape=shape)
        both = keras.Model(model.input, [model.output, model.get_layer("norm").output])
        pooled = np.hstack([tokens[:, 0], tokens[:, 1:].mean(1)])
        found = map(keras.ops.convert_to_numpy, both(images.astype(np.float32)))
        for name, ours, theirs in zip(("pooled", "tokens"), found, (pooled, tokens), strict=True):
            error, largest = np.abs(ours - theirs).max(), np.abs(theirs).max()
            print(f"{width}×{height}, {name}: within {error:.1e}, of values up to {largest:.1f}")


if __name__ == "__main__":
    main()
