"""Engines: windows of pixels in, detections out."""
