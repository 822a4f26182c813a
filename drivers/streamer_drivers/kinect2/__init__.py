"""Kinect v2 inputs."""
