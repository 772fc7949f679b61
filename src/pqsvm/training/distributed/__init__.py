"""Fits and predictions on Dask arrays and data frames. Imported only when one arrives."""
