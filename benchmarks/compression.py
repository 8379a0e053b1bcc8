"""What pruning, clustering and quantisation-aware training do to the flowers model.

NIN_KERAS_DATA=FOLDER python -m benchmarks.compression [--arch=mobilenet_v4]

The folder holds flowers/ and bvlc_googlenet.caffemodel. Both the fine-tune and the compression use
their defaults, and go on from where they were if the script is run again.
"""

import argparse
from pathlib import Path

from benchmarks.commands import reference_data, run
from nin_keras.models.backbones import ARCHITECTURES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    pretrained = [name for name, entry in ARCHITECTURES.items() if "imagenet" in entry.pretrained]
    parser.add_argument("--arch", choices=pretrained, default="googlenet")
    parser.add_argument("--output_dir", type=Path, default=Path("runs/compression"))
    flags = parser.parse_args()
    data, original = f"--data={reference_data() / 'flowers'}", flags.output_dir / flags.arch
    local = {"googlenet": reference_data() / "bvlc_googlenet.caffemodel"}
    network = f"--arch={flags.arch}", f"--weights={local.get(flags.arch, 'imagenet')}"
    run("train", data, *network, "--precision=float32", f"--output_dir={original}")
    model = f"--model={original / 'model.keras'}"
    # However little the file agrees, its figures are wanted.
    metrics = run(
        "compress", data, model, f"--output_dir={original}-compressed", "--min_agreement=0"
    )

    phone, rows = metrics["tflite"], metrics["stages"]
    print(f"{phone['cpu']}, one thread, {phone['images']} photos")
    print(f"{'':<9}{'top-1':>7}{'agreement':>11}{'MB':>7}{'gzipped':>9}{'ms':>7}")
    for row in rows:
        print(
            f"{row['stage']:<9}{row['top1']:>7.1%}{row['agreement']:>11.1%}"
            f"{row['size_bytes'] / 1e6:>7.2f}{row['gzip_bytes'] / 1e6:>9.2f}"
            f"{row['latency_ms']:>7.1f}"
        )
    share = rows[-1]["gzip_bytes"] / rows[0]["gzip_bytes"]
    change = 100 * (rows[-1]["top1"] - rows[0]["top1"])
    print(f"The download is {share:.1%} of plain int8's; top-1 changes by {change:+.1f} points.")


if __name__ == "__main__":
    main()
