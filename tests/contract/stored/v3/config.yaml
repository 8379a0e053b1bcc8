# nin-keras train --config=THIS_FILE --output_dir=NEW repeats this run.
data: sample
precision: float32
epochs: 2
width: 0.25
unknown: true
