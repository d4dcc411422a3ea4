# A small Nav2 for the tests. The timeouts are long, for a busy computer.
bt_navigator:
  ros__parameters:
    plugin_lib_names: [memory_node_bt_nodes]
    error_code_names: [compute_path_error_code, follow_path_error_code]
    default_server_timeout: 5000
    wait_for_service_timeout: 20000
    bt_loop_duration: 50
    transform_tolerance: 2.0

# bt_navigator loads its default trees, which need these.
behavior_server:
  ros__parameters:
    transform_tolerance: 2.0
    behavior_plugins: [spin, backup, wait]
    spin: {plugin: 'nav2_behaviors::Spin'}
    backup: {plugin: 'nav2_behaviors::BackUp'}
    wait: {plugin: 'nav2_behaviors::Wait'}

costmap_filter_info_server:
  ros__parameters:
    type: 0
    filter_info_topic: /costmap_filter_info
    mask_topic: /memory_node/keepout_mask

planner_server:
  ros__parameters:
    costmap_update_timeout: 10.0
    planner_plugins: [GridBased]
    GridBased: {plugin: 'nav2_navfn_planner::NavfnPlanner'}

global_costmap:
  global_costmap:
    ros__parameters:
      robot_radius: 0.22
      resolution: 0.05
      update_frequency: 2.0
      transform_tolerance: 2.0
      plugins: [static_layer, inflation_layer]
      static_layer: {plugin: 'nav2_costmap_2d::StaticLayer'}
      inflation_layer: {plugin: 'nav2_costmap_2d::InflationLayer'}
      filters: [keepout_filter]
      keepout_filter:
        plugin: nav2_costmap_2d::KeepoutFilter
        filter_info_topic: /costmap_filter_info

controller_server:
  ros__parameters:
    controller_frequency: 10.0
    costmap_update_timeout: 10.0
    controller_plugins: [FollowPath]
    FollowPath:
      plugin: nav2_regulated_pure_pursuit_controller::RegulatedPurePursuitController
      desired_linear_vel: 0.8
      rotate_to_heading_angular_vel: 1.0
      transform_tolerance: 2.0

local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      rolling_window: true
      width: 3
      height: 3
      resolution: 0.05
      robot_radius: 0.22
      transform_tolerance: 2.0
      plugins: [inflation_layer]
      inflation_layer: {plugin: 'nav2_costmap_2d::InflationLayer'}
