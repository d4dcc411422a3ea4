"""Records what a release sends out, starting from its golden store: an export, and sync messages.

Run it in the folder of that release, on a ROS domain that is otherwise empty:

    PYTHONPATH=THIS_CHECKOUT/test python -m release.samples

The samples stand for robots in the field, so they are never recorded again.
"""

import base64
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import msgpack
from release.surface import NO_MODELS, ros_node, running_node
from waiting import until

HERE = Path(__file__).parent
EXPORT = HERE / 'export-1'
SYNC = HERE / 'sync-1.json'
SYNC_SETTINGS = {'sync_topic': '/fleet', 'topics': '/unused'}  # /rosout would add episodes.


def golden_store(folder):
    """Unpack the store that test/storage/golden/make.py describes."""
    folder.mkdir()
    with tarfile.open(HERE.parent / 'storage/golden/format-1.tar.gz') as tar:
        for member in tar:
            (folder / member.name).write_bytes(tar.extractfile(member).read())
    return folder


def memctl(*arguments):
    settings = [f'--set={name}={value}' for name, value in NO_MODELS.items()]
    subprocess.run([sys.executable, '-m', 'memory_node.cli', *arguments, *settings], check=True)


def episodes(memory):
    hits = memory.recall(order='earliest', k=100, reinforce=False).hits
    return {hit.episode.id: hit.episode for hit in hits}


def inbox_qos():
    from rclpy.qos import DurabilityPolicy, QoSProfile

    return QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def record_sync(folder):
    """Let one node catch up with another. Return the first message of each type that it got."""
    from rclpy.qos import qos_profile_sensor_data

    from memory_node.msg import Sync

    heard = []
    with (
        running_node('receiver', store=folder / 'new.mem', **SYNC_SETTINGS) as receiver,
        ros_node() as (node, executor),
    ):
        own = receiver.remember('The receiver started')
        node.create_subscription(Sync, '/fleet', heard.append, qos_profile_sensor_data)
        node.create_subscription(Sync, f'/fleet/run_{own[:16]}', heard.append, inbox_qos())

        def first_of_each():
            executor.spin_once(0.05)
            theirs = [one for one in reversed(heard) if one.sender != own[:16]]
            return {msgpack.unpackb(bytes(one.data))[1]: one for one in theirs}

        with running_node('sender', store=golden_store(folder / 'sender.mem'), **SYNC_SETTINGS):
            until(lambda: 'records' in first_of_each())
            (pallet,) = until(lambda: receiver.recall(labels='pallet').hits)
            receiver.attachment(pallet.episode.id, 'scan')
            until(lambda: 'piece' in first_of_each())
        messages = first_of_each()
        return {
            'sender': messages['hello'].sender,
            'merged': sorted(episodes(receiver).keys() - {own}),
            'messages': {
                kind: base64.b64encode(messages[kind].data).decode()
                for kind in ('hello', 'lineage', 'offer', 'records', 'piece')
            },
        }


def main():
    if EXPORT.exists() or SYNC.exists():
        sys.exit('the samples exist, and must stay as they are')
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        SYNC.write_text(json.dumps(record_sync(folder), indent=2) + '\n')
        memctl('export', EXPORT, '--store', golden_store(folder / 'exported.mem'))


if __name__ == '__main__':
    main()
