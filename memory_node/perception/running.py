"""The goals that are under way. They are stored only when they end, so memory is told of them."""

from collections.abc import Mapping, Sequence

from memory_node.engine import EpisodeWriter
from memory_node.episode import DEFAULT_NAMESPACE, Episode
from memory_node.perception.actions.goal import STATUS, ActionGoal, is_routine_step
from memory_node.perception.sense import TopicReader


def report_running(
    readers: Mapping[str, Sequence[TopicReader]], writer: EpisodeWriter, ns: str
) -> None:
    """Tell the writer which goals the readers of status topics have seen begin and not end."""
    goals: list[ActionGoal] = [
        goal
        for topic, of_topic in readers.items()
        if topic.endswith(STATUS)
        for reader in of_topic
        for goal in getattr(reader, 'running', {}).values()
    ]
    writer.set_running(
        [
            Episode(
                writer.id_for(goal_id=goal.id),
                goal.stamp,
                'action',
                f'{goal.subject or goal.words} started',
                pose=goal.start_pose,
                geo=goal.geo,
                target=goal.target,
                subject=goal.subject or goal.place or goal.words,
                labels=(goal.name,),
                attributes={'action': goal.action, 'goal_id': goal.id},
                ns=ns or DEFAULT_NAMESPACE,
                source=goal.action + STATUS,
            )
            for goal in goals
            if not is_routine_step(goal)
        ]
    )
