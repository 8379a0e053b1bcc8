"""The static site that runs a .tflite file in a browser. Its own files are in page/."""
