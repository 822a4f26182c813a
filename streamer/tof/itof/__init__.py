"""Indirect time-of-flight cameras that hand out their raw taps."""
