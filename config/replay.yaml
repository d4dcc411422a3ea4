# memory_node for a bag that is being replayed. memory_node.yaml shows the common settings.
/**:
  ros__parameters:
    topics: ['auto']

    # Time comes from the replay's /clock.
    use_sim_time: true

    # A store of its own, so that a recording does not enter the robot's memory.
    store: '~/.ros/replay.mem'
