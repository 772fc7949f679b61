"""Compile everything and list the files, for the build."""

import os
import sys

from pqsvm.precompile import compile_everything

sys.stdout.buffer.writelines(os.fsencode(file) + b"\n" for file in compile_everything())
