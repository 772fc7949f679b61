"""What all other code runs on: compiling, BLAS, threads, progress bars and safe writing."""
