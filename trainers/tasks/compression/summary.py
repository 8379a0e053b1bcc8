"""What a compression run tells the user."""

from trainers.runs.results import FinishedRun


class FinishedCompression(FinishedRun):
    def scores(self) -> str:
        rows, phone = self.metrics["stages"], self.metrics["tflite"]
        lines = [
            f"{'Stage':<9}{'Top-1':>7}{'Agreement':>11}{'File':>10}{'Download':>10}{'Latency':>11}"
        ]
        lines += [
            f"{row['stage']:<9}{row['top1']:>7.1%}{row['agreement']:>11.1%}"
            f"{size_text(row['size_bytes']):>10}{size_text(row['gzip_bytes']):>10}"
            f"{row['latency_ms']:>8.2f} ms"
            for row in rows
        ]
        first, last = rows[0], rows[-1]
        lines += [
            f"The download is {last['gzip_bytes'] / first['gzip_bytes']:.0%} of plain int8's, and "
            f"top-1 changes by {100 * (last['top1'] - first['top1']):+.1f} points on "
            f"{phone['images']:,} validation images.",
            "Agreement is with the original model. Latency is for one thread of this machine "
            f"({phone['cpu']}).",
        ]
        return "\n".join(lines)


def size_text(size: int) -> str:
    return f"{size / 1e6:.2f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
