"""Examines labelled photos before any training: wrong labels, copies and outliers."""
