"""Trains Network In Network by its paper's recipe for CIFAR-10, with plain `model.fit`.

python nin_paper.py tfds:cifar10
KERAS_BACKEND=jax python nin_paper.py tfds:cifar10 --epochs=30

It runs on any of Keras's back ends, and the same command resumes it. Only reading `data` needs
TensorFlow: an .npz file with x_train, y_train, x_test and y_test is read without it.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nin_keras import NIN

BATCH_SIZE, RATE, WEIGHT_DECAY, PAD = 128, 0.1, 1e-4, 4
# The fractions of the run after which the rate falls tenfold.
DROPS = (200 / 260, 230 / 260)

Arrays = tuple[np.ndarray, np.ndarray]


def papers_sgd(model: keras.Model, top: list[keras.Variable]) -> keras.optimizers.Optimizer:
    """Returns SGD that decays only kernels, and has twice the rate for biases, a tenth on `top`."""
    slower = {variable.path for variable in top}

    class PapersSGD(keras.optimizers.SGD):
        def apply(self, grads: list[Any], trainable_variables: Any = None) -> None:
            changed = []
            for gradient, variable in zip(grads, model.trainable_variables, strict=True):
                if variable.name == "bias":
                    gradient = 2 * gradient
                else:
                    gradient = gradient + WEIGHT_DECAY * variable
                changed.append(0.1 * gradient if variable.path in slower else gradient)
            super().apply(changed, trainable_variables)

    return PapersSGD(RATE, momentum=0.9)


def read(source: str) -> tuple[Arrays, Arrays]:
    if source.endswith(".npz"):
        with np.load(source) as file:
            parts = [(file[f"x_{name}"], file[f"y_{name}"].ravel()) for name in ("train", "test")]
        train, test = ((x.reshape(*x.shape[:3], -1), y) for x, y in parts)  # grey has a channel too
        return train, test
    from nin_keras.data import load_dataset

    data = load_dataset(source)
    if not data.image_size:
        raise SystemExit("This recipe is for small images of one size, and these have several.")
    train, test = ((np.stack(list(x.photos())), x.targets) for x in (data.train, data.validation))
    return train, test


def batches(images: np.ndarray, targets: np.ndarray, augment: bool) -> Iterator[Arrays]:
    """Yields random batches without end: padded, cropped and mirrored if `augment`."""
    random, margin = np.random.default_rng(0), PAD * augment
    padded = np.pad(images, [(0, 0), (margin, margin), (margin, margin), (0, 0)])
    crops = sliding_window_view(padded, images.shape[1:], axis=(1, 2, 3))[:, :, :, 0]
    while True:
        order = random.permutation(len(images))
        for rows in np.resize(order, (-(-len(order) // BATCH_SIZE), BATCH_SIZE)):
            batch = crops[rows, *random.integers(2 * margin + 1, size=(2, BATCH_SIZE))]
            flipped = augment & (random.random(BATCH_SIZE) < 0.5)
            batch[flipped] = batch[flipped, :, ::-1]
            yield batch.astype(np.float32), targets[rows]


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains NIN as its paper does.")
    parser.add_argument("data", help="images of one size: a data source, or an .npz file")
    parser.add_argument("--epochs", type=int, default=260)
    parser.add_argument("--no_augmentation", action="store_true")
    parser.add_argument("--output", default="nin_paper")
    arguments = parser.parse_args()

    keras.utils.set_random_seed(0)
    (images, targets), test = read(arguments.data)
    classes, shape = int(targets.max()) + 1, images.shape[1:]
    model = NIN(classes=classes, input_shape=shape, initializer=0.05, normalization="gcn_zca")
    model.adapt(images)
    optimizer = papers_sgd(model, model.top_variables)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])

    def rate(epoch: int) -> float:
        return RATE * 0.1 ** sum(epoch >= max(round(drop * arguments.epochs), 1) for drop in DROPS)

    model.fit(
        batches(images, targets, not arguments.no_augmentation),
        epochs=arguments.epochs,
        steps_per_epoch=-(-len(images) // BATCH_SIZE),
        shuffle=False,
        validation_data=test,
        callbacks=[
            keras.callbacks.LearningRateScheduler(rate),
            keras.callbacks.BackupAndRestore(f"{arguments.output}.backup"),
        ],
    )
    print(f"Test error: {1 - model.evaluate(*test, verbose=0)[1]:.2%}")
    # With a stock optimiser, the file opens without this script.
    model.compile("sgd", "sparse_categorical_crossentropy")
    model.optimizer.build(model.trainable_variables)
    model.save(f"{arguments.output}.keras")


if __name__ == "__main__":
    main()
