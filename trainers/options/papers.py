"""The papers' own recipes, for `--recipe`. Their settings never change."""

from dataclasses import replace

from trainers.options.recipe import Recipe

# From the authors' cuda-convnet configurations: 200 epochs, then 30 at each of two lower rates.
_NIN_SMALL_IMAGES = Recipe(
    arch="nin",
    image_size=32,
    initializer=0.05,
    epochs=260,
    batch_size=128,
    learning_rate=0.1,
    weight_decay=1e-4,
    top_rate=0.1,
    bias_rate=2.0,
    schedule="step",
    drops=(200 / 260, 230 / 260),
)
_NIN_CIFAR = replace(_NIN_SMALL_IMAGES, normalization="gcn_zca")

PAPER_RECIPES = {
    "nin_cifar10": replace(_NIN_CIFAR, crop="pad", mirror=True),
    "nin_cifar10_unaugmented": _NIN_CIFAR,
    "nin_cifar100": _NIN_CIFAR,
    "nin_svhn": replace(_NIN_SMALL_IMAGES, arch="nin_svhn", normalization="gcn_lcn"),
    "nin_mnist": replace(_NIN_SMALL_IMAGES, arch="nin_mnist", image_size=28),
    "nin_imagenet": Recipe(
        arch="nin_imagenet",
        image_size=224,
        crop="area",
        min_area=0.57,  # a 224 crop of a 4:3 photo whose short side is 256
        mirror=True,
        crop_fraction=0.875,
        max_steps=450_000,
        batch_size=64,
        learning_rate=0.01,
        weight_decay=5e-4,
        bias_rate=2.0,
        schedule="step",
        drops=(200 / 450, 400 / 450),
    ),
    # The paper gives the schedule and the augmentation; the rate, batch and decay are BVLC's.
    "googlenet": Recipe(
        arch="googlenet",
        image_size=224,
        aux_heads=True,
        crop="area",
        mirror=True,
        photometric=1.0,
        crop_fraction=0.875,
        epochs=250,
        batch_size=32,
        learning_rate=0.01,
        weight_decay=2e-4,
        bias_rate=2.0,
        average_decay=0.9999,
        schedule="exponential",
    ),
}

# The paper follows R-CNN, whose fine-tuning has this rate and these regions. An epoch draws four
# regions for each object.
RCNN = Recipe(
    arch="googlenet",
    image_size=224,
    mirror=True,
    epochs=3,
    batch_size=32,
    learning_rate=0.001,
    weight_decay=5e-4,
    clip_norm=10.0,
    top_rate=10.0,
    bias_rate=2.0,
    schedule="step",
    drops=(0.75,),
)
