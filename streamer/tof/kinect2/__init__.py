"""The Kinect v2's raw packets, and their decoding to depth as libfreenect2 defines it."""
