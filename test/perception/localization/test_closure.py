"""Loop closure, from messages to what is read back."""

import math
from collections import Counter

import pytest
from robot import START, Robot, pose_stamped

from benchmarks.radio import Radio
from memory_node import InvalidInputError, Pose
from memory_node.derived.coverage import Coverage
from memory_node.derived.tallies import Tallies
from memory_node.derived.track import Track
from memory_node.draft import MeasuredPose
from memory_node.export.importing import import_into
from memory_node.export.writing import export
from memory_node.fleet import checks
from memory_node.geometry import distance
from memory_node.memory import engine_of
from memory_node.simulation.messages import header, make, string
from memory_node.transform import IDENTITY, Transform

RADIUS = 10.0
LAP = 120  # Steps of half a second
SHIFT, TURN = {'shift': 2.0}, {'turn': 0.2}


def planar(x, y=0.0, yaw=0.0):
    return Transform.of(Pose(x, y, yaw=yaw))


def truth(step):
    angle = math.tau * step / LAP
    return planar(100 + RADIUS * math.sin(angle), 50 - RADIUS * math.cos(angle), angle)


def time_of(step):
    return START + step / 2


def error(pose, step):
    return math.dist((pose.x, pose.y, pose.z), truth(step).position)


class Drive:
    """A robot that drives round a circle, and leaves a note every ten steps."""

    def __init__(self, memory):
        self.robot, self.memory, self.step = Robot(memory), memory, 0
        self.localiser, self.odometry = truth(0), IDENTITY
        self.publish()

    @property
    def believed(self):
        return self.localiser @ self.odometry

    def send(self, topic, message):
        self.robot.send(topic, message, time_of(self.step))

    def publish(self):
        edges = ('map', 'odom', self.localiser), ('odom', 'base_link', self.odometry)
        transforms = [
            make(
                'geometry_msgs/TransformStamped',
                header(time_of(self.step), parent),
                child,
                make(
                    'geometry_msgs/Transform',
                    make('geometry_msgs/Vector3', *transform.position),
                    make('geometry_msgs/Quaternion', *transform.rotation),
                ),
            )
            for parent, child, transform in edges
        ]
        self.send('/tf', make('tf2_msgs/TFMessage', transforms))

    def go(self, steps=LAP, *, shift=0.0, turn=0.0, localised=False):
        """Drive on, while odometry drifts by `shift` metres and `turn` radians a lap."""
        for _ in range(steps):
            leg = truth(self.step).inverse() @ truth(self.step + 1)
            self.odometry = planar(shift / LAP) @ self.odometry @ leg @ planar(0, 0, turn / LAP)
            self.step += 1
            if localised:
                self.localiser = truth(self.step) @ self.odometry.inverse()
            self.publish()
            if self.step % 10 == 5:
                self.send('/notes', string(str(self.step)))
        return self

    def jump(self, off=IDENTITY):
        self.localiser = off @ truth(self.step) @ self.odometry.inverse()
        self.publish()
        return self

    def send_path(self, frame='map', stamp=time_of):
        steps = range(0, self.step + 1, 4)
        poses = [pose_stamped(stamp(step), truth(step).pose(frame)) for step in steps]
        self.send('/slam/path', make('nav_msgs/Path', header(time_of(self.step), frame), poses))
        return self

    def emit(self, **fields):
        return self.robot.perception._context.emit('/seen', time_of(self.step), **fields)

    def worst(self):
        self.robot.perception.finish()
        return worst(self.memory)

    def revision(self):
        self.robot.perception.finish()
        records = engine_of(self.memory).reader.records
        return records.run(records.origin).get('pose_revision', 0)


def worst(memory):
    """Return the largest error of a note's pose, having found each by its position too."""
    notes = [hit.episode for hit in memory.recall(kinds='note', k=1000, order='earliest').hits]
    for note in notes:
        assert note.id in [h.episode.id for h in memory.recall(near=note.pose, radius=0.01).hits]
    return max(error(note.pose, int(note.text)) for note in notes)


@pytest.fixture
def drive(memory):
    return Drive(memory)


@pytest.fixture
def slam(open_memory):
    return Drive(open_memory(trajectory_topic='/slam/path'))


@pytest.mark.parametrize('overlap', [0, 25])
@pytest.mark.parametrize('drift', [SHIFT, TURN, {'shift': 1.0, 'turn': 0.15}])
def test_a_closure_spreads_the_drift_along_the_loop(drive, drift, overlap):
    assert drive.go(LAP + overlap, **drift).worst() > 1.5
    assert drive.jump().go(10).worst() < 0.1


def test_each_closure_corrects_its_own_lap(drive):
    for drift in (SHIFT, TURN, {'shift': -1.0}):
        assert drive.go(**drift).jump().worst() < 0.1


def test_poses_from_before_the_last_visit_stay(drive):
    assert drive.go().go(**SHIFT).jump().worst() < 0.1


def test_targets_follow_but_what_was_put_somewhere_stays(drive, memory):
    poses = drive.go(100, **TURN).robot.perception._context.poses
    seen = drive.emit(
        text='mug', kind='seen', target=poses.locate('base_link', (3, 0, 0), time_of(100))
    )
    goal = drive.emit(
        goal_id='0' * 32, outcome='failed', pose=poses.pose(time_of(100)), target=Pose(1, 2)
    )
    put = memory.remember('box', kind='put', pose=Pose(3, 4), stamp=time_of(100))
    drive.go(20, **TURN).jump().worst()
    mug = (truth(100) @ planar(3)).pose('map')
    assert distance(memory.get(seen.id).target, mug) < 0.1
    assert memory.get(seen.id).pose.yaw == pytest.approx(mug.yaw, abs=0.01)
    assert memory.recall(near=mug, radius=0.1).count == 1
    assert error(memory.get(goal.id).pose, 100) < 0.1
    assert (memory.get(goal.id).target, memory.get(put).pose) == (Pose(1, 2), Pose(3, 4))


def test_a_pose_that_is_resolved_or_stored_after_the_closure_is_corrected_once(drive, memory):
    context = drive.go(**SHIFT).robot.perception._context
    then = time_of(110)
    waiting = context.emit('/seen', then, kind='seen', text='a', target=context.poses.pose(then))
    drive.robot.perception._next_release = math.inf
    drive.jump().worst()
    late = context.emit('/seen', then, kind='seen', text='b', target=context.poses.pose(then))
    drive.go(**SHIFT).jump().worst()
    for episode in map(memory.get, (waiting.id, late.id)):
        assert max(error(episode.pose, 110), error(episode.target, 110)) < 0.1


def test_the_track_the_coverage_and_the_tallies_follow(drive, memory):
    spot = truth(90).pose('map')
    memory.remember(kind='place', subject='dock', target=spot, extent=0.5)
    wrong = drive.go(90, shift=4).believed.pose('map')
    memory.remember(
        subject='pick', outcome='failed', stamp=time_of(90), pose=MeasuredPose(wrong, time_of(90))
    )

    def seen():
        with engine_of(memory).reader.snapshot() as snapshot:
            visited = [
                snapshot.view(Coverage).visited(at, 0.1, 0, math.inf) for at in (wrong, spot)
            ]
            tallied = Counter({t.place: n for t, n in snapshot.view(Tallies).counts.items()})
            track = snapshot.view(Track).between(0, math.inf, spot)
        off = max(abs(math.hypot(one.x - 100, one.y - 50) - RADIUS) for one in track)
        return visited, list(+tallied), off < 0.2

    assert drive.go(30, shift=4).worst() and seen() == ([True, False], [''], False)
    assert drive.jump().worst() and seen() == ([False, True], ['dock'], True)


def test_steady_corrections_write_nothing(drive):
    assert drive.go(2 * LAP, localised=True, **SHIFT).revision() == 0


@pytest.mark.parametrize(('steps', 'metres'), [(6, 2), (LAP, 15)])
def test_a_jump_too_large_for_drift_moves_nothing(drive, steps, metres):
    assert drive.go(steps).jump(planar(metres)).revision() == 0


@pytest.mark.parametrize('steps', [60, 2 * LAP + 30])
def test_a_well_localised_robot_that_is_carried_off_keeps_its_past(drive, steps):
    assert drive.go(steps, localised=True, **SHIFT).jump(planar(2)).worst() < 0.01


def test_an_initial_pose_is_no_closure(drive):
    given = pose_stamped(time_of(LAP), Pose(0, 0))
    pose = make('geometry_msgs/PoseWithCovariance', given.pose, [0.0] * 36)
    drive.go().send(
        '/initialpose', make('geometry_msgs/PoseWithCovarianceStamped', given.header, pose)
    )
    assert drive.jump(planar(2)).revision() == 0


@pytest.mark.parametrize('odometry_first', [True, False])
def test_an_odometry_reset_is_no_closure(drive, odometry_first):
    drive.go(LAP - 5)
    if odometry_first:
        drive.odometry = IDENTITY
    else:
        drive.localiser = truth(drive.step)
    drive.go(1)
    drive.odometry = IDENTITY
    assert drive.jump().go(5).revision() == 0


@pytest.mark.parametrize(('steps', 'writes'), [(1, 0), (10, 2)])
def test_a_localiser_that_flips_back_leaves_the_past_as_it_was(drive, steps, writes):
    assert drive.go().jump(planar(2)).go(steps).jump().worst() < 0.05
    assert drive.revision() == writes
    for _ in range(3):
        drive.go(3).jump(planar(2)).go(3).jump()
    assert drive.revision() <= 2


def test_a_closure_after_the_clock_went_back_leaves_the_poses_from_before(drive, memory):
    drive.go(60)
    earlier = drive.emit(kind='seen', text='before')
    drive.go(2).step, drive.odometry = 0, IDENTITY
    drive.go(**SHIFT).jump().worst()
    assert error(memory.get(earlier.id).pose, 60) < 1e-6
    assert memory.recall(near=truth(60).pose('map'), radius=0.01, kinds='seen').count == 1


def test_a_recording_that_is_read_again_after_a_restart_is_corrected_once(open_memory):
    for _ in range(2):
        with open_memory() as memory:
            assert Drive(memory).go(**SHIFT).jump().worst() < 0.1
    assert worst(open_memory()) < 0.1


def test_corrections_reach_peers_and_exports(drive, memory, open_memory, store, tmp_path):
    radio, peer = Radio(), open_memory(path=tmp_path / 'peer')
    radio.join(memory)
    radio.join(peer)
    drive.go(**TURN).worst()
    radio.run(8)
    assert worst(peer) > 1.5
    drive.jump().worst()
    radio.run(8)
    assert worst(peer) < 0.1
    memory.flush()
    export(store, tmp_path / 'export')
    import_into(tmp_path / 'copy', tmp_path / 'export', engine_of(memory).config)
    assert worst(open_memory(path=tmp_path / 'copy')) < 0.1


@pytest.mark.parametrize('knots', [[], [[0] * 11], [[0] * 10 + [1]] * 2, [[0] * 5]])
def test_a_malformed_correction_from_a_peer_is_refused(knots):
    with pytest.raises(InvalidInputError):
        checks.run({'poses': [{'epoch': 1, 'frame': 'map', 'map_id': '', 'knots': knots}]})


@pytest.mark.parametrize('order', ['path', 'jump path', 'path jump', 'path jump path'])
def test_a_path_corrects_exactly_and_a_jump_adds_nothing(slam, order):
    slam.go(40).go(40, shift=4, turn=0.2).go(42)
    for event in order.split():
        slam.send_path() if event == 'path' else slam.jump()
        slam.worst()
        slam.go(4)
    assert slam.send_path().worst() < 0.03


def test_a_jump_is_left_to_the_path_once_there_is_one(slam):
    slam.go(20).send_path().go(100, **SHIFT).send_path().go(7)
    assert slam.jump().worst() < 0.03


def test_a_path_that_changes_nothing_writes_nothing(slam):
    assert slam.go(20).send_path().go(20).send_path().revision() == 0
    written = slam.go(80, **SHIFT).jump().send_path().revision()
    for _ in range(4):
        assert slam.go(3).send_path().revision() == written


def test_a_path_corrects_poses_that_have_left_the_tf_buffer(slam, monkeypatch):
    monkeypatch.setattr('memory_node.perception.localization.transforms._LONG_CACHE', 10)
    slam.robot.perception._context.poses._base._version = -1
    assert slam.go(**TURN).send_path().worst() < 0.05


@pytest.mark.parametrize(
    ('path', 'reason'),
    [
        ({'frame': 'odom'}, 'another frame'),
        ({'stamp': lambda step: 0}, 'zero stamps'),
        ({'stamp': lambda step: START}, 'equal'),
    ],
)
def test_an_unusable_path_is_reported_once(slam, path, reason):
    assert slam.go(**SHIFT).send_path(**path).go(4).send_path(**path).revision() == 0
    (warning,) = slam.robot.warnings
    assert reason in warning
