"""What kernels are built from: the compiler's settings, SIMD lanes, threads and buffers.

`jit`, `lanes` and `maths` import numba, which takes a third of a second. So nodes import their
kernels in `open`, and commands that run nothing never pay for it.
"""
