# nin-keras train --config=THIS_FILE --output_dir=NEW repeats this run.
precision: float32
data: spots
width: 0.25
epochs: 40
batch_size: 8
mirror: true
