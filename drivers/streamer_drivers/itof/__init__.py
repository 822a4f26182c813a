"""Indirect time-of-flight cameras: files, devices and a simulator."""
