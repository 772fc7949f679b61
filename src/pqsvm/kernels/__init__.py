"""Kernel values: in blocks, in sums and in stores."""
