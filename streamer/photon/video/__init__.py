"""Clean video from frames of a few bits: align a window of them, merge it, and denoise."""
