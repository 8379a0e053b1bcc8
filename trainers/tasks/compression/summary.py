"""What `compress` prints."""

from trainers.report.text import Document, file_size, tflite_lines
from trainers.tasks.classification.summary import TOP1


def stage_lines(metrics: Document) -> list[str]:
    rows, tflite = metrics["stages"], metrics["tflite"]
    first, last = rows[0], rows[-1]
    return [
        f"{'Stage':<9}{'Top-1':>21}{'Agreement':>11}{'File':>10}{'Download':>10}{'Latency':>11}",
        *(
            f"{row['stage']:<9}{TOP1.text(row['top1'], tflite['images']):>21}"
            f"{row['agreement']:>11.1%}"
            f"{file_size(row['size_bytes']):>10}{file_size(row['gzip_bytes']):>10}"
            f"{row['latency_ms']:>8.2f} ms"
            for row in rows
        ),
        f"The download is {last['gzip_bytes'] / first['gzip_bytes']:.0%} of plain int8's, and "
        f"top-1 changes by {100 * (last['top1'] - first['top1']):+.1f} points.",
        f"Agreement is with the original model. Latency is for one thread of {tflite['cpu']}.",
        *tflite_lines(tflite, TOP1),
    ]
