"""The default fine-tune on two data sets whose photos have several labels.

NIN_KERAS_DATA=FOLDER python -m benchmarks.multi_label
"""

from benchmarks.commands import reference_data, run


def main() -> None:
    data = reference_data()
    for name, *flags in (["coffee"], ["aquarium", "--multi_label=true"]):
        metrics = run("train", f"--data={data / name}", f"--output_dir=runs/labels/{name}", *flags)
        for form in ("keras", "tflite"):
            print(f"{name}, {form}: mAP {metrics[form]['map']:.3f}, F1 {metrics[form]['f1']:.3f}")


if __name__ == "__main__":
    main()
