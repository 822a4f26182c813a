"""The images from which one frame is made. Those in pairs are for the earlier and the later key."""

KIND = "event-interpolator"
BINS = 5

KEYS = slice(0, 2)
"""Brightness, with white near 1."""
INTEGRATED = slice(2, 4)
"""Each key, carried to the frame's time by the sum of the events between."""
BY_EVENT_FLOW = slice(4, 6)
BY_FRAME_FLOW = slice(6, 8)
EVENT_FLOW = slice(8, 12)
"""x and y in pixels, from the frame to each key, as measured on the integrated picture."""
FRAME_FLOW = slice(12, 16)
"""The same, if the motion between the keys is straight and steady."""
VOXELS = slice(16, 16 + 2 * BINS)
"""In log brightness, from the frame outward. So the earlier are reversed in time and polarity."""
PHASE = 16 + 2 * BINS
"""The frame's time, from 0 at the earlier key to 1 at the later."""
TRUST = PHASE + 1
"""The share of the change between the keys that the events explain."""
PLANES = TRUST + 1
