// One call of one of memory_node's services, made from a node of a behaviour tree.

#ifndef MEMORY_CALL_HPP_
#define MEMORY_CALL_HPP_

#include <chrono>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "behaviortree_cpp/tree_node.h"
#include "rclcpp/rclcpp.hpp"

namespace memory_node_behavior_tree
{

// Why a node returns FAILURE.
struct Failure : std::runtime_error
{
  using std::runtime_error::runtime_error;
};

template<class T>
T input(const BT::TreeNode & node, const std::string & port)
{
  auto value = node.getInput<T>(port);
  if (!value) {
    throw Failure("the port '" + port + "' has no usable value: " + value.error());
  }
  return *value;
}

// Return a text that must say something: to memory, an empty name means "anything".
inline std::string required(const BT::TreeNode & node, const std::string & port)
{
  auto text = input<std::string>(node, port);
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) {
    throw Failure("the port '" + port + "' is empty");
  }
  return text;
}

// Nav2's BtServiceNode would refuse to load the whole tree while memory is down. With this, only
// the one node fails, so a tree can fall back on something else.
template<class Service>
class MemoryCall
{
public:
  using Request = typename Service::Request;
  using Response = typename Service::Response;

  explicit MemoryCall(std::string service)
  : service_(std::move(service)) {}

  static BT::PortsList with_ports(BT::PortsList ports, double timeout)
  {
    ports.insert(BT::InputPort<std::string>("memory", "memory_node", "The memory node's name"));
    ports.insert(BT::InputPort<double>("timeout", timeout, "Seconds to wait for its answer"));
    return ports;
  }

  void start(const BT::TreeNode & owner, Request request)
  {
    cancel();
    connect(owner);
    request_ = std::make_shared<Request>(std::move(request));
    timeout_ = input<double>(owner, "timeout");
    started_ = std::chrono::steady_clock::now();
  }

  // Return the response, or null if it has not come yet. Throws Failure if it is an error, or late.
  std::shared_ptr<Response> poll()
  {
    if (!pending_ && client_->service_is_ready()) {
      pending_.emplace(client_->async_send_request(request_));
    }
    executor_->spin_some();
    if (pending_ && pending_->wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
      auto response = pending_->get();
      pending_.reset();
      if (response->error_code != 0) {
        throw Failure(response->error_msg);
      }
      return response;
    }
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - started_;
    if (!(waited.count() < timeout_)) {
      const std::string fault = pending_ ? " did not answer in time" : " is not available";
      cancel();
      throw Failure(client_->get_service_name() + fault);
    }
    return nullptr;
  }

  // Drop the request, so that its late response is not taken for that of the next one.
  void cancel()
  {
    if (pending_) {
      client_->remove_pending_request(*pending_);
      pending_.reset();
    }
  }

private:
  void connect(const BT::TreeNode & owner)
  {
    if (!node_) {
      // Not in the constructor: Nav2 gives a subtree its "node" after the tree is built.
      node_ = owner.config().blackboard->get<rclcpp::Node::SharedPtr>("node");
      group_ = node_->create_callback_group(rclcpp::CallbackGroupType::MutuallyExclusive, false);
      executor_ = std::make_unique<rclcpp::executors::SingleThreadedExecutor>();
      executor_->add_callback_group(group_, node_->get_node_base_interface());
    }
    if (const auto memory = required(owner, "memory"); memory != memory_) {
      client_ = node_->create_client<Service>(memory + "/" + service_, rclcpp::ServicesQoS(), group_);
      memory_ = memory;
    }
  }

  std::string service_, memory_;
  rclcpp::Node::SharedPtr node_;
  rclcpp::CallbackGroup::SharedPtr group_;
  std::unique_ptr<rclcpp::executors::SingleThreadedExecutor> executor_;
  typename rclcpp::Client<Service>::SharedPtr client_;
  std::shared_ptr<Request> request_;
  std::optional<typename rclcpp::Client<Service>::FutureAndRequestId> pending_;
  std::chrono::steady_clock::time_point started_;
  double timeout_ = 0;
};

}  // namespace memory_node_behavior_tree

#endif  // MEMORY_CALL_HPP_
