"""Things, not images: what the robot has seen, where each is, and what has changed."""
