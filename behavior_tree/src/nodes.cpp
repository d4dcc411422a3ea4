// Behaviour tree nodes for Nav2. Whatever memory does not know for sure is FAILURE.

#include <strings.h>

#include <string>
#include <thread>

#include "behaviortree_cpp/bt_factory.h"
#include "geometry_msgs/msg/pose_stamped.hpp"
#include "memory_call.hpp"
#include "memory_node/srv/locate.hpp"
#include "memory_node/srv/remember.hpp"
#include "memory_node/srv/state.hpp"
#include "tf2_ros/buffer.h"

namespace memory_node_behavior_tree
{

namespace srv = memory_node::srv;
using BT::InputPort;
using BT::NodeStatus;

// Not a warning: "no" is an ordinary answer, and memory would record the warning as an event.
void log_failure(const BT::TreeNode & node, const std::string & why)
{
  RCLCPP_INFO(
    rclcpp::get_logger("memory_node_behavior_tree"), "%s: %s", node.name().c_str(), why.c_str());
}

// Returns RUNNING until memory has answered.
template<class Service>
class MemoryAction : public BT::StatefulActionNode
{
public:
  MemoryAction(const std::string & name, const BT::NodeConfig & config, const std::string & service)
  : BT::StatefulActionNode(name, config), call_(service) {}

protected:
  // Both may throw Failure.
  virtual typename Service::Request request() = 0;
  virtual void accept(const typename Service::Response &) {}

private:
  NodeStatus onStart() override {return step(true);}
  NodeStatus onRunning() override {return step(false);}
  void onHalted() override {call_.cancel();}

  NodeStatus step(bool is_first)
  {
    try {
      if (is_first) {
        call_.start(*this, request());
      }
      const auto response = call_.poll();
      if (!response) {
        return NodeStatus::RUNNING;
      }
      accept(*response);
      return NodeStatus::SUCCESS;
    } catch (const Failure & failure) {
      log_failure(*this, failure.what());
      return NodeStatus::FAILURE;
    }
  }

  MemoryCall<Service> call_;
};

class LocateObject : public MemoryAction<srv::Locate>
{
public:
  LocateObject(const std::string & name, const BT::NodeConfig & config)
  : MemoryAction(name, config, "locate") {}

  static BT::PortsList providedPorts()
  {
    return MemoryCall<srv::Locate>::with_ports(
      {
        InputPort<std::string>("text", "The thing, such as 'red pallet jack'"),
        InputPort<std::string>("near_place", "", "The name of a place that it must be in"),
        InputPort<std::string>("frame", "map", "The frame that the goal must be in"),
        InputPort<std::string>("map_id", "", "The map that the goal must be on"),
        BT::OutputPort<geometry_msgs::msg::PoseStamped>("goal", "A pose that faces the thing"),
      }, 10.0);
  }

private:
  srv::Locate::Request request() override
  {
    srv::Locate::Request request;
    request.text = required(*this, "text");
    request.near_place = input<std::string>(*this, "near_place");
    request.k = 1;
    return request;
  }

  void accept(const srv::Locate::Response & response) override
  {
    if (response.verdict != "found") {
      throw Failure("the verdict is " + response.verdict + ". " + response.summary);
    }
    if (!response.has_goal) {
      throw Failure("there is no pose to drive to. " + response.summary);
    }
    // Nav2 would take the coordinates of another floor, or of an earlier odometry run, for its own.
    const auto & frame = response.goal.header.frame_id;
    if (frame != input<std::string>(*this, "frame") ||
      response.goal_map_id != input<std::string>(*this, "map_id"))
    {
      throw Failure(
              "the goal has the frame '" + frame + "' and the map_id '" + response.goal_map_id +
              "', which are not those in the ports");
    }
    if (const auto result = setOutput("goal", response.goal); !result) {
      throw Failure(result.error());
    }
  }
};

class RememberOutcome : public MemoryAction<srv::Remember>
{
public:
  RememberOutcome(const std::string & name, const BT::NodeConfig & config)
  : MemoryAction(name, config, "remember") {}

  static BT::PortsList providedPorts()
  {
    return MemoryCall<srv::Remember>::with_ports(
      {
        InputPort<std::string>("subject", "The task, such as 'fetch the pallet jack'"),
        InputPort<std::string>("outcome", "succeeded, failed or canceled"),
        InputPort<std::string>("text", "", "What happened"),
      }, 10.0);
  }

private:
  srv::Remember::Request request() override
  {
    srv::Remember::Request request;
    request.subject = required(*this, "subject");
    request.outcome = required(*this, "outcome");
    request.text = input<std::string>(*this, "text");
    request.source = "behavior_tree";
    add_pose(request);
    return request;
  }

  // Add where the robot is, if Nav2's tf knows.
  void add_pose(srv::Remember::Request & request) const
  {
    const auto node = config().blackboard->get<rclcpp::Node::SharedPtr>("node");
    std::shared_ptr<tf2_ros::Buffer> tf;
    std::string frame, base;
    if (!config().blackboard->rootBlackboard()->get("tf_buffer", tf) ||
      !node->get_parameter("global_frame", frame) ||
      !node->get_parameter("robot_base_frame", base))
    {
      return;
    }
    try {
      const auto found = tf->lookupTransform(frame, base, tf2::TimePointZero);
      if ((node->now() - found.header.stamp).seconds() < kMaxPoseAge) {
        request.has_pose = true;
        request.frame = frame;
        request.pose.position.x = found.transform.translation.x;
        request.pose.position.y = found.transform.translation.y;
        request.pose.position.z = found.transform.translation.z;
        request.pose.orientation = found.transform.rotation;
      }
    } catch (const tf2::TransformException &) {
      // The outcome is worth keeping without a place.
    }
  }

  static constexpr double kMaxPoseAge = 2.0;  // Seconds
};

// It waits for the answer: RUNNING would halt the action that it guards in a ReactiveSequence.
class IsState : public BT::ConditionNode
{
public:
  IsState(const std::string & name, const BT::NodeConfig & config)
  : BT::ConditionNode(name, config), call_("state") {}

  static BT::PortsList providedPorts()
  {
    return MemoryCall<srv::State>::with_ports(
      {
        InputPort<std::string>("subject", "Its whole name, such as 'bay door'"),
        InputPort<std::string>("value", "The state that it must have, such as 'open'"),
      }, 2.0);
  }

private:
  NodeStatus tick() override
  {
    try {
      check();
      last_failure_.clear();
      return NodeStatus::SUCCESS;
    } catch (const Failure & failure) {
      if (last_failure_ != failure.what()) {  // A tree may tick it a hundred times a second.
        log_failure(*this, last_failure_ = failure.what());
      }
      return NodeStatus::FAILURE;
    }
  }

  void check()
  {
    srv::State::Request request;
    request.subject = required(*this, "subject");
    const auto value = required(*this, "value");
    call_.start(*this, request);
    auto state = call_.poll();
    for (; !state; state = call_.poll()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    // Memory completes a partial name, which may pick another thing than the tree meant.
    if (strcasecmp(state->subject.c_str(), request.subject.c_str()) != 0) {
      throw Failure("memory knows '" + state->subject + "', not '" + request.subject + "'");
    }
    if (!state->known || strcasecmp(state->value.c_str(), value.c_str()) != 0) {
      throw Failure(state->subject + " is " + state->value);
    }
  }

  MemoryCall<srv::State> call_;
  std::string last_failure_;
};

}  // namespace memory_node_behavior_tree

BT_REGISTER_NODES(factory)
{
  factory.registerNodeType<memory_node_behavior_tree::LocateObject>("LocateObject");
  factory.registerNodeType<memory_node_behavior_tree::IsState>("IsState");
  factory.registerNodeType<memory_node_behavior_tree::RememberOutcome>("RememberOutcome");
}
