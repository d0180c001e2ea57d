"""Photographs, TIFF rasters and NIfTI volumes: a pixel or voxel to a row."""
