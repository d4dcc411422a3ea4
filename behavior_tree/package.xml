<?xml version="1.0"?>
<package format="3">
  <name>memory_node_behavior_tree</name>
  <version>0.1.0</version>
  <description>BehaviorTree.CPP nodes that let Nav2's behaviour trees use memory_node.</description>
  <maintainer email="maintainers@users.noreply.memorynode.example">Memorynode maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>

  <depend>behaviortree_cpp</depend>
  <depend>geometry_msgs</depend>
  <depend>memory_node</depend>
  <depend>nav2_behavior_tree</depend>
  <depend>rclcpp</depend>
  <depend>tf2_ros</depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
