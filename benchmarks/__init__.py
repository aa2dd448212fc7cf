"""Each module runs as `python -m benchmarks.NAME`, from the root of a checkout."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
