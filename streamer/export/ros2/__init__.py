"""ROS 2 messages, for a bag or for DDS, with no need for ROS itself."""
