"""Streams in the forms that other programs take: video, PLY, TUM, ROS 2 and Rerun."""
