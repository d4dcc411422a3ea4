# Settings for memory_node, which memctl also reads with --config. A line that is commented out
# shows the default. `ros2 param describe` explains each one.
/**:
  ros__parameters:
    # The topics to remember. 'auto' picks from the graph; add names or patterns ('/front/*'),
    # and leave topics out with '!/debug/*'.
    topics: ['auto']

    # The folder of the store, and its size limit. The weakest episodes are evicted first.
    # store: '~/.ros/robot.mem'
    # disk_budget_mb: 2048

    # Defaults for a job ('warehouse', 'drone', 'inspection', 'keep_everything'), for a computer
    # ('pi', 'jetson'), or both: 'warehouse,pi'.
    # preset: 'default'

    # What comes from topics is on disk within this many seconds. A shorter period wears flash faster.
    # commit_period: 5.0

    # Name the map if the robot uses more than one, so that their poses are never compared.
    # map_id: ''

    # A keyframe is taken when the robot has moved or turned this far, or when it stands still
    # and this fraction of the image changes.
    # keyframe_distance: 1.0
    # keyframe_angle_deg: 30.0
    # keyframe_change: 0.01

    # Mission priorities, such as ['leaks=0.9']. What matches one is kept for longer.
    # drives: ['']

    # Rules for any other topic, each under a name of its own. There are none by default.
    # watch:
    #   motor_heat: {topic: '/motor', field: 'temperature', above: 80.0, unit: '°C'}
    # states:
    #   door: {topic: '/door', subject: 'door', values: {true: 'open', false: 'shut'}}

    # Models: a name from `memctl models`, the path of your own manifest, or 'none'.
    # text_model: 'minilm'
    # image_model: 'siglip'
    # provider: 'auto'

    # The weights of a score. These can be changed while the node runs.
    # vector_weight: 0.6
    # words_weight: 0.4
    # visual_weight: 1.0
    # activation_weight: 0.05
