"""Measures a calibration against the simulated rig's true geometry."""

import numpy as np

from streamer.events.alignment.lens import inside, transformed


def same_points(rig, distance_m):
    """Event pixels all over the shared view, and where the frame shows what they see."""
    truth = rig.true_calibration()
    stereo = truth.stereo
    events = np.mgrid[: rig.width : 7, : rig.height : 7].reshape(2, -1).T.astype(float)
    rays = transformed(stereo.through_plane(distance_m), stereo.events.rays(events))
    frames = stereo.frames.pixels(rays)
    shared = inside(frames, truth.frame_size)
    return events[shared], frames[shared]


def misalignment_pixels(calibration, rig, distance_m):
    """Root mean square, with events on whole pixels as the node leaves them."""
    events, frames = same_points(rig, distance_m)
    events, frames = calibration.events_to_grid(events), calibration.frames_to_grid(frames)
    errors = (np.rint(events) - frames)[inside(events, calibration.event_size)]
    return np.sqrt((errors**2).sum(axis=1).mean())
