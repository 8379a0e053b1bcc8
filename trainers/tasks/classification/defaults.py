"""The recipes used without `--recipe`. They depend on the amount of data, and may improve."""

import math
from dataclasses import replace

from nin_keras.models.backbones import ARCHITECTURES, Architecture
from nin_keras.resizing import image_size
from trainers.options.recipe import Recipe, epochs_for

LARGE_SET = 100_000
MANY_SMALL_IMAGES = 20_000
MANY_PHOTOS = 20_000
LARGEST_SMALL_IMAGE = 64
# Of a network's multiply-adds, the most that a cached fine-tune freezes.
FROZEN_COST = 0.75
MOST_VIEWS = 10
MOST_RATE_OF_CUT = 5e-4
# DINOv2 is chosen for accuracy, which is higher here than at the size that it has as a teacher.
PROBED_SIZE = 224
STRIDE = 32
TINY_NETWORK, LARGE_NETWORK = "nin_tiny", "nin_large"
FEWEST_EPOCHS = 10


def small_size(size: tuple[int, int] | None) -> int | None:
    """The longer side of images that are like CIFAR's, and not photos."""
    return max(size) if size and max(size) <= LARGEST_SMALL_IMAGE else None


def small_images(images: int, optimizer: str | None, arch: str | None = None) -> Recipe:
    """From scratch, on images like CIFAR's."""
    quick = Recipe(
        arch="nin_small",
        # Without it, these networks often stay at a loss of ln(classes).
        batch_norm=True,
        dropout=0.0,
        crop="pad",
        pad=2,
        mirror=True,
        epochs=epochs_for(images, at_least=10, images_seen=50_000),
        batch_size=64,
        optimizer="nesterov",
        learning_rate=0.1,
        weight_decay=5e-4,
        label_smoothing=0.1,
        average_decay=0.99,
        warmup=0.1,
        calibrate=True,
    )
    if images < MANY_SMALL_IMAGES:
        return quick
    long = replace(quick, arch=LARGE_NETWORK, epochs=_long_run(images))
    if optimizer not in (None, "muon"):
        return replace(long, batch_size=128, learning_rate=0.2, average_decay=0.998, warmup=0.15)
    muon = replace(
        long,
        batch_size=256,
        optimizer="muon",
        learning_rate=0.006,
        weight_decay=0.4,
        schedule="linear",
        warmup=0.05,
    )
    if arch == TINY_NETWORK:
        # Its epochs are cheap, above all in batches that stay in the cache, and it overfits less.
        epochs = _long_run(images, 2.95)
        return replace(muon, epochs=epochs, batch_size=128, learning_rate=0.005, weight_decay=0.15)
    is_stack = ARCHITECTURES[arch or long.arch].blueprint.builder == "NIN"
    if arch in (None, LARGE_NETWORK):
        # It would learn its training images by heart.
        muon = replace(muon, cutout=0.25, photometric=0.3)
    return replace(muon, identity_start=is_stack, alternate=True, label_smoothing=0.2)


def _long_run(images: int, effort: float = 1) -> int:
    """Returns the epochs. A larger set needs fewer: four times the images take twice the time."""
    return max(round(effort * 3_800 / math.sqrt(images)), FEWEST_EPOCHS)


def photos(images: int) -> Recipe:
    """From scratch, on ImageNet or on a folder of photos."""
    imagenet = Recipe(
        arch="googlenet",
        batch_norm=True,
        aux_heads=True,
        crop="area",
        mirror=True,
        photometric=1.0,
        crop_fraction=0.875,
        epochs=90,
        batch_size=256,
        optimizer="nesterov",
        learning_rate=0.1,
        weight_decay=1e-4,
        clip_norm=10.0,
        label_smoothing=0.1,
        average_decay=0.9999,
        warmup=0.05,
        calibrate=True,
    )
    if images >= LARGE_SET:
        return imagenet
    # A small set gives few updates: they need smaller batches, and images that are easier to learn.
    batch_size = 32 if images < 10_000 else 64
    return replace(
        imagenet,
        min_area=0.35,
        photometric=0.4,
        epochs=40,
        batch_size=batch_size,
        learning_rate=imagenet.learning_rate * batch_size / imagenet.batch_size,
        weight_decay=5e-4,
        average_decay=0.99,
        warmup=0.1,
    )


def fine_tuning(images: int, relative_cost: float, arch: str) -> Recipe:
    """Of all layers, from pretrained weights. `relative_cost` is against their whole network."""
    effort = _effort(relative_cost)
    return Recipe(
        arch=arch,
        crop="area",
        min_area=0.35,
        mirror=True,
        photometric=0.2,
        crop_fraction=0.875,
        balanced=True,
        epochs=epochs_for(images, at_least=round(4 * effort), images_seen=round(10_000 * effort)),
        batch_size=32,
        optimizer="adamw",
        learning_rate=2e-4 * math.sqrt(effort),
        label_smoothing=0.1,
        top_rate=0.5,
        probe_top=True,
        average_decay=0.99,
        warmup=0.1,
        calibrate=True,
    )


def gentle_fine_tuning(images: int, relative_cost: float, arch: str) -> Recipe:
    """For a network that has seen far more photos than these, and has much to lose."""
    usual = fine_tuning(images, relative_cost, arch)
    # Label smoothing would pull a probe's right answers back, and distort the features to do so.
    gentle = replace(usual, frozen_statistics=True, label_smoothing=0.0)
    published = next(iter(ARCHITECTURES[arch].pretrained.values()), None)
    factor = published.gentle_rate if published else 1
    return replace(gentle, learning_rate=usual.learning_rate * factor)


def cached_fine_tuning(
    images: int, relative_cost: float, arch: str, frozen_stage: str, camera: bool
) -> Recipe:
    """Of the last stages only, on a few views of each photo. A camera's faults need more."""
    effort = _effort(relative_cost)
    views, seen = (10_000, 12_000) if camera else (3_000, 4_000)
    return replace(
        gentle_fine_tuning(images, relative_cost, arch),
        frozen_stage=frozen_stage,
        cached_views=epochs_for(images, at_least=2, images_seen=round(views * effort)),
        epochs=epochs_for(images, at_least=round(3 * effort), images_seen=round(seen * effort)),
    )


def for_cut(recipe: Recipe, relative_cost: float) -> Recipe:
    """Raises the rate for a network's new last stages, which were never trained to be the last."""
    rate = recipe.learning_rate * _effort(relative_cost) ** 1.5
    return replace(recipe, learning_rate=min(rate, MOST_RATE_OF_CUT))


def linear_probe(images: int, arch: str, last_stage: str) -> Recipe:
    """Of the last layer only, for a network whose features serve as they are, and cost much."""
    return replace(
        fine_tuning(images, 1, arch),
        frozen_stage=last_stage,
        image_size=PROBED_SIZE,
        cached_views=epochs_for(images, at_least=2, images_seen=2_000),
        # The layer starts from a probe, which these steps only refine.
        epochs=epochs_for(images, at_least=3, images_seen=3_000),
        label_smoothing=0.0,
    )


def for_camera(recipe: Recipe) -> Recipe:
    """Adds what a hand-held camera does to photos."""
    return replace(
        recipe,
        crop="frame" if recipe.stretch else "area",
        tilt=True,
        blur=True,
        dim=True,
        tint=True,
    )


def for_several_labels(recipe: Recipe) -> Recipe:
    """Changes a default recipe for labels that may be rare, and may each show in one small spot."""
    # A crop that loses the spot would teach the label from a photo without it.
    return replace(recipe, min_area=0.75, balanced=True, label_smoothing=0.0)


def detailed_size(network: Architecture, native: tuple[int, int] | None) -> int | str:
    """Returns an input in the photos' shape, if they have one, with up to twice the pixels."""
    side, step = network.image_size, STRIDE if network.size_step == 1 else network.size_step
    height, width = native or (2 * side, 2 * side)
    pixels = min(max(height * width, side**2), 2 * side**2)
    scale = math.sqrt(pixels / (height * width))
    least = step * (side // 2 // step)
    return image_size(*(max(step * round(x * scale / step), least) for x in (height, width)))


def _effort(relative_cost: float) -> float:
    """A cut or shrunken network is further from what it was trained as, and cheaper to train."""
    return min(max(1 / relative_cost, 1), 3)


def own_model(images: int, small: bool) -> Recipe:
    """For a network of which nothing is known. AdamW is the least sensitive to its rate."""
    return Recipe(
        arch="own",
        crop="pad" if small else "area",
        pad=2,
        min_area=0.35,
        mirror=True,
        epochs=epochs_for(images, at_least=10, images_seen=20_000),
        batch_size=32,
        optimizer="adamw",
        learning_rate=1e-3,
        warmup=0.05,
    )
