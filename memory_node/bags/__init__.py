"""Reading ROS 1 and ROS 2 bags without ROS. `bags.ingest` feeds one to a store."""
