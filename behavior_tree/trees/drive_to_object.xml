<!--
  Drives to the pallet jack, wherever memory last saw it, if the bay door is known to be open.
  Name this file in a NavigateToPose goal's behavior_tree. That goal's own pose is not used.
-->
<root BTCPP_format="4" main_tree_to_execute="DriveToObject">
  <BehaviorTree ID="DriveToObject">
    <Fallback>
      <Sequence>
        <IsState subject="bay door" value="open"/>
        <LocateObject text="pallet jack" goal="{object_goal}"/>
        <PipelineSequence>
          <RateController hz="1.0">
            <ComputePathToPose goal="{object_goal}" path="{path}" planner_id="GridBased"
                               error_code_id="{compute_path_error_code}"/>
          </RateController>
          <FollowPath path="{path}" controller_id="FollowPath"
                      error_code_id="{follow_path_error_code}"/>
        </PipelineSequence>
        <!-- The robot has arrived, even if memory cannot store that. -->
        <ForceSuccess>
          <RememberOutcome subject="fetch the pallet jack" outcome="succeeded"/>
        </ForceSuccess>
      </Sequence>
      <ForceFailure>
        <RememberOutcome subject="fetch the pallet jack" outcome="failed"/>
      </ForceFailure>
    </Fallback>
  </BehaviorTree>
</root>
