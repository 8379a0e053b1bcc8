"""The bundled sample of Fashion-MNIST."""

from importlib import resources

import numpy as np

from nin_keras.data.images.storage import ArrayImages
from nin_keras.data.splits import Collection
from nin_keras.labels import Labels


def read_sample() -> Collection:
    archive = resources.files("nin_keras.data").joinpath("sample", "fashion_mnist.npz")
    with archive.open("rb") as file, np.load(file) as arrays:
        pixels, targets, held_out = arrays["images"], arrays["targets"], arrays["held_out"]
        names = tuple(arrays["names"].tolist())
    # The ids are the numbers in the IDX files, so a model trained here scores on those.
    labels = Labels(tuple(map(str, range(len(names)))), names)
    images = ArrayImages(pixels[..., None], (("sample", len(pixels)),))
    return Collection(images, [labels.ids[target] for target in targets], held_out, labels)
