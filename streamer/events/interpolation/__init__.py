"""Frames between key frames, from the events between them."""
