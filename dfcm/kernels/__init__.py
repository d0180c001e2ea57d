"""Arithmetic on tiles of rows, compiled by numba. Nothing here knows of Dask or scikit-learn."""
