"""The CUDA device. numba-cuda compiles the CPU's own kernels, and CuPy runs them.

    gpu             the `Processor`, with `transfers` and `replay` behind it
    launching       loads a compiled kernel from the cache, and passes it its `arguments`
    compiler        a kernel to machine code, through `translation`
    lanes           `lanes` and `pixels` for one thread, on top of `primitives`
    resampling      OpenCV's separable filters
    fourier         FFTs

All work is queued on CUDA's default stream, so it happens in the order in which it was asked for,
whichever thread asks. Only `compiler` and `primitives` need numba-cuda, which a warm start skips.
"""
