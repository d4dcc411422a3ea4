cmake_minimum_required(VERSION 3.21)
project(memory_node_behavior_tree)

find_package(ament_cmake REQUIRED)
find_package(behaviortree_cpp QUIET)
find_package(nav2_behavior_tree QUIET)

# Humble's Nav2 has BehaviorTree.CPP 3, which cannot load these nodes.
if(NOT nav2_behavior_tree_FOUND OR NOT behaviortree_cpp_FOUND
    OR nav2_behavior_tree_VERSION VERSION_LESS 1.3)
  message(WARNING "Nav2 1.3 (Jazzy) or later is not installed, so ${PROJECT_NAME} is left empty")
  ament_package()
  return()
endif()

find_package(geometry_msgs REQUIRED)
find_package(memory_node REQUIRED)
find_package(rclcpp REQUIRED)
find_package(tf2_ros REQUIRED)

add_library(memory_node_bt_nodes SHARED src/nodes.cpp)
target_compile_features(memory_node_bt_nodes PRIVATE cxx_std_17)
target_compile_definitions(memory_node_bt_nodes PRIVATE BT_PLUGIN_EXPORT)
target_compile_options(memory_node_bt_nodes PRIVATE -Wall -Wextra)
target_link_libraries(memory_node_bt_nodes PRIVATE
  behaviortree_cpp::behaviortree_cpp
  memory_node::memory_node__rosidl_typesupport_cpp
  rclcpp::rclcpp
  tf2_ros::tf2_ros)

install(TARGETS memory_node_bt_nodes LIBRARY DESTINATION lib)
install(DIRECTORY trees DESTINATION share/${PROJECT_NAME})

ament_package()
