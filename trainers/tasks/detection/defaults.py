"""The recipe of the detector that runs the network once. Like any default, it may improve."""

from dataclasses import replace

from nin_keras.models.backbones import ARCHITECTURES
from trainers.options.recipe import Recipe, epochs_for


def detection(images: int, arch: str, pretrained: bool) -> Recipe:
    fine_tuned = Recipe(
        arch=arch,
        image_size=320,
        crop="area",
        min_area=0.6,
        mirror=True,
        photometric=0.4,
        epochs=epochs_for(images, at_least=12, images_seen=4_000),
        batch_size=4,
        optimizer="adamw",
        learning_rate=1e-4,
        clip_norm=10.0,
        top_rate=10.0,
        frozen_share=0.5,
        average_decay=0.99,
        warmup=0.1,
    )
    if not pretrained:
        return replace(
            fine_tuned,
            batch_norm=True,
            epochs=epochs_for(images, at_least=40, images_seen=20_000),
            learning_rate=1e-3,
            top_rate=1.0,
            frozen_share=0.0,
        )
    published = ARCHITECTURES[arch].pretrained.get("imagenet")
    return replace(fine_tuned, **published.detector_recipe) if published else fine_tuned
