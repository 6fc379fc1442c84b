"""What this machine can do at best: its rate of float32 multiply-adds, and its bandwidth for data of a given size."""

import ctypes
import os
import platform
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

PAGE = 4096


class Machine:
    """Runs the loops of `limits.cpp`, compiled for this processor, on that many threads at once."""

    def __init__(self, threads):
        self.threads, self.pool = threads, ThreadPoolExecutor(threads)
        native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
        with tempfile.TemporaryDirectory() as folder:
            source, library = Path(__file__).with_suffix(".cpp"), Path(folder, "limits.so")
            flags = ["-O3", native, "-ffp-contract=fast", "-shared", "-fPIC"]
            subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
            self.loops = ctypes.CDLL(str(library))
        self.loops.multiply_add.restype = ctypes.c_int64
        self.loops.multiply_add.argtypes = [ctypes.c_int64]
        self.loops.stream.argtypes = [ctypes.c_void_p, *[ctypes.c_int64] * 4]

    def _best_seconds(self, task):
        """The least time in which every thread does `task(thread)`."""
        times = []
        for _ in range(5):
            began = time.perf_counter()
            list(self.pool.map(task, range(self.threads)))
            times.append(time.perf_counter() - began)
        return min(times)

    def peak(self):
        """Floating-point operations in a second."""
        steps = 10_000_000
        seconds = self._best_seconds(lambda _: self.loops.multiply_add(steps))
        return self.threads * steps * self.loops.multiply_add(1) / seconds

    def bandwidth(self, size, reads, writes):
        """Bytes in a second, when `reads` arrays of `size` bytes are read and `writes` (one or none) written.

        The size matters, because it decides how much stays in the caches.
        """
        share = size // self.threads // PAGE * PAGE
        span = share * (reads + writes)
        memory = np.full(self.threads * span + PAGE, 0, np.uint8)
        start, passes = memory.ctypes.data + -memory.ctypes.data % PAGE, max(1, (400 << 20) // span)
        seconds = self._best_seconds(lambda i: self.loops.stream(start + i * span, share, reads, writes, passes))
        return self.threads * span * passes / seconds
