"""The latency, size and memory of TFLite files."""
