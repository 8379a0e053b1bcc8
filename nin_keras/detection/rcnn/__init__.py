"""What only the paper's R-CNN needs: its proposals and their batches."""
