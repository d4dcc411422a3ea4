"""Where the robot is, from tf, pose topics, GPS and PX4."""
