"""Fine-tunes all of MobileNetV4 with timm for five epochs, and prints its top-1. No export.

python -m benchmarks.peers.timm_fine_tuning TRAIN_FOLDER [SCORED_FOLDER] --learning_rate=5e-4

Without a folder to score, it holds out a fifth of the training photos.
"""

import argparse
from typing import Any

import timm
import torch
from timm.data import create_transform
from torch.utils.data import DataLoader, Subset
from torchvision.datasets import ImageFolder

NETWORK = "mobilenetv4_conv_small.e2400_r224_in1k"
EPOCHS = 5
BATCH_SIZE = 32
FOLDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("scored", nargs="?")
    parser.add_argument("--learning_rate", type=float, required=True)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    torch.manual_seed(flags.seed)
    varied = create_transform(224, is_training=True, scale=(0.35, 1), color_jitter=0.0)
    train = ImageFolder(flags.train, varied)
    scored = ImageFolder(flags.scored or flags.train, create_transform(224, crop_pct=0.875))
    model: Any = timm.create_model(NETWORK, pretrained=True, num_classes=len(train.classes))
    # For a few classes, timm's own start is so large that five epochs do not recover from it.
    torch.nn.init.zeros_(model.classifier.weight)
    model = model.to(memory_format=torch.channels_last)
    if not flags.scored:
        scored = Subset(scored, range(0, len(train), FOLDS))
        train = Subset(train, [index for index in range(len(train)) if index % FOLDS])

    batches = DataLoader(train, BATCH_SIZE, shuffle=True, drop_last=True)
    optimizer = torch.optim.AdamW(model.parameters(), flags.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, flags.learning_rate, EPOCHS * len(batches), pct_start=0.1, cycle_momentum=False
    )
    for _ in range(EPOCHS):
        for images, targets in batches:
            logits = model(images.contiguous(memory_format=torch.channels_last))
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, targets, label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
    model.eval()
    with torch.inference_mode():
        hits = sum((model(x).argmax(1) == y).sum() for x, y in DataLoader(scored, BATCH_SIZE))
    print(float(hits) / len(scored))


if __name__ == "__main__":
    main()
