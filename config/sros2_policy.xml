<?xml version="1.0" encoding="UTF-8"?>
<!-- Who may do what with /memory_node. What is not allowed here is denied. See docs/robot.md. -->
<policy version="0.2.0">
  <enclaves>

    <enclave path="/memory/node">
      <profiles>
        <profile ns="/" node="memory_node">
          <!-- It records whatever it finds. If you set `topics`, name them here too. -->
          <topics subscribe="ALLOW">
            <topic>/*</topic>
          </topics>
          <topics publish="ALLOW">
            <topic>~/*</topic>
            <topic>/bond</topic>  <!-- For Nav2's lifecycle manager -->
            <topic>/diagnostics</topic>
            <topic>/fleet</topic>  <!-- The `sync_topic`, if you set one -->
            <topic>/fleet/*</topic>
            <topic>/parameter_events</topic>
            <topic>/rosout</topic>
          </topics>
          <services reply="ALLOW">
            <service>~/*</service>
          </services>
          <!-- It reads the results of goals, and can neither send nor cancel one. -->
          <services request="ALLOW">
            <service>/*/_action/get_result</service>
          </services>
        </profile>
      </profiles>
    </enclave>

    <!-- Reads, remembers and subscribes. Add a profile for the planner's own topics and actions. -->
    <enclave path="/memory/planner">
      <profiles>
        <profile ns="/" node="planner">
          <services request="ALLOW">
            <service>/memory_node/acknowledge</service>
            <service>/memory_node/ask</service>
            <service>/memory_node/attempts</service>
            <service>/memory_node/context</service>
            <service>/memory_node/feedback</service>
            <service>/memory_node/flush</service>
            <service>/memory_node/get</service>
            <service>/memory_node/lesson</service>
            <service>/memory_node/locate</service>
            <service>/memory_node/outcomes</service>
            <service>/memory_node/procedures</service>
            <service>/memory_node/recall</service>
            <service>/memory_node/remember</service>
            <service>/memory_node/reminders</service>
            <service>/memory_node/route</service>
            <service>/memory_node/situation</service>
            <service>/memory_node/state</service>
            <service>/memory_node/story</service>
            <service>/memory_node/subscribe</service>
            <service>/memory_node/unsubscribe</service>
          </services>
          <topics subscribe="ALLOW">
            <topic>/memory_node/keepout_mask</topic>
            <topic>/memory_node/notifications/*</topic>
            <topic>/memory_node/reminders</topic>
            <topic>/clock</topic>
            <topic>/parameter_events</topic>
          </topics>
          <!-- What any node makes for itself. A Python client is a node of its own. -->
          <topics publish="ALLOW">
            <topic>/parameter_events</topic>
            <topic>/rosout</topic>
          </topics>
          <services reply="ALLOW">
            <service>~/*</service>
            <service>/memory_client_*/get_type_description</service>
          </services>
        </profile>
      </profiles>
    </enclave>

    <!-- Also forgets, erases, approves, consolidates, sets parameters and drives the lifecycle. -->
    <enclave path="/memory/operator">
      <profiles>
        <profile ns="/" node="operator">
          <services request="ALLOW">
            <service>/memory_node/*</service>
          </services>
          <topics subscribe="ALLOW">
            <topic>/memory_node/*</topic>
            <topic>/clock</topic>
            <topic>/diagnostics</topic>
            <topic>/parameter_events</topic>
            <topic>/rosout</topic>
          </topics>
          <topics publish="ALLOW">
            <topic>/parameter_events</topic>
            <topic>/rosout</topic>
          </topics>
          <services reply="ALLOW">
            <service>~/*</service>
            <service>/memory_client_*/get_type_description</service>
            <service>/_ros2cli_*/*</service>
          </services>
        </profile>
      </profiles>
    </enclave>

  </enclaves>
</policy>
