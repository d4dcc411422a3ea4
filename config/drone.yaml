# memory_node on a drone with PX4's DDS bridge or MAVROS. memory_node.yaml shows the common
# settings. The thresholds suit a small multicopter; check them against a log of a calm flight.
/**:
  ros__parameters:
    preset: 'drone'

    # 'auto' finds the cameras, and:
    #   PX4     /fmu/out/vehicle_odometry, vehicle_local_position, vehicle_global_position,
    #           vehicle_status, vehicle_land_detected, failsafe_flags, sensor_combined,
    #           battery_status, gimbal_device_attitude_status (px4_msgs must be installed)
    #   MAVROS  /mavros/local_position/pose, global_position/global, imu/data, battery, state,
    #           extended_state, statustext/recv, and the gimbal's attitude
    # Left out: what the autopilot is told, and MAVROS's second copy of the IMU.
    topics: ['auto', '!*/fmu/in/*', '!*/mavros/setpoint_*', '!*/mavros/imu/data_raw']

    # MAVROS calls its local frame 'map' wherever the flight began. Unless that is always the
    # same spot, name each flight, so that their poses are never compared.
    # map_id: 'flight 12'

    # Propellers shake the frame and turns bank it, so both must be well beyond the usual.
    impact_threshold: 30.0
    tilt_threshold_deg: 55.0
    obstacle_distance: 2.0
    # Enough to fly home on
    battery_low: 0.3

    # The view changes slowly from a height, and a hover is never quite still.
    keyframe_distance: 5.0
    keyframe_angle_deg: 45.0
    keyframe_change: 0.05

    # Power may be cut without warning.
    commit_period: 1.0
