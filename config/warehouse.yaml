# memory_node beside a ground robot that runs Nav2. memory_node.yaml shows the common settings.
/**:
  ros__parameters:
    preset: 'warehouse'

    # 'auto' finds tf, odom, amcl_pose, goal_pose, scan, imu, battery_state, cmd_vel, the cameras
    # and every action. Left out: the velocities on their way to cmd_vel, and costmap internals.
    topics: ['auto', '!*/cmd_vel_nav', '!*/cmd_vel_smoothed', '!*_costmap/*']

    map_frame: 'map'
    # Name the map if the robot uses more than one, such as one for each floor.
    # map_id: 'ground floor'
    # The site's docks and aisles. example_places.yml shows the format.
    # places_file: '~/site/places.yaml'

    # The subjects of goals. A navigation takes the name of the place that it goes to.
    # Here and in the rules below, a leading * stands for the robot's namespace, if it has one.
    actions:
      - '*/dock_robot=dock'
      - '*/undock_robot=undock'
      - '*/backup=recovery'
      - '*/spin=recovery'
      - '*/wait=recovery'

    # Metres from the scanner. Keep it below the clearance of the narrowest aisle.
    obstacle_distance: 0.4
    # Floors are flat, so this much lean already means trouble.
    tilt_threshold_deg: 15.0
    battery_low: 0.2
    stuck_after: 5.0

    # A frame every 1.5 m covers an aisle.
    keyframe_distance: 1.5

    states:
      collision_monitor:
        topic: '*/collision_monitor_state'
        field: 'action_type'
        subject: 'collision monitor'
        values: {0: 'clear', 1: 'stopping', 2: 'slowing', 3: 'approaching', 4: 'limiting'}
      # Add the site's doors and aisles in the same way, each under a name of its own.
      # aisle_3:
      #   topic: '/aisle_3/blocked'
      #   subject: 'aisle 3'
      #   values: {true: 'blocked', false: 'clear'}
      #   target: [12.0, 4.0]
      #   extent: 2.0
      #   valid_for: 3600.0
