import struct

import numpy as np
import pytest
from bags.made_bags import NOETIC, STRING, cdr, notes

from memory_node.bags.contents import BagTopic, Qos, RawMessage
from memory_node.bags.decoder import Decoder, release_types
from memory_node.errors import InvalidInputError
from memory_node.simulation import messages

CDR = b'\0\1\0\0'
RULE = '=' * 80
IDL = f"""{RULE}
IDL: acme/msg/Door
#include "acme/msg/Angle.idl"
module acme {{ module msg {{ struct Door {{ acme::msg::Angle angle; }}; }}; }};
{RULE}
IDL: acme/msg/Angle
module acme {{ module msg {{ struct Angle {{ int32 degrees; }}; }}; }};
"""


def raw(type_name, data, definition='', encoding='cdr'):
    return RawMessage(
        BagTopic.recorded('/t', type_name, encoding, definition, Qos()), 0, bytes(data)
    )


def humble_range():
    humble, name = release_types('ros2_humble'), 'sensor_msgs/msg/Range'
    message = humble.types[name](messages.header(5.0), 0, 0.5, 0.0, 4.0, 2.5)
    return raw(name, humble.serialize_cdr(message, name))


@pytest.mark.parametrize(
    'definition', [IDL, f'Angle angle\n{RULE}\nMSG: acme/Angle\nint32 degrees']
)
def test_a_custom_type_is_read_by_its_idl_or_msg_definition(definition):
    message = Decoder().decode(raw('acme/Door', CDR + struct.pack('<i', 90), definition))
    assert message.angle.degrees == 90


def test_standard_types_that_a_definition_leaves_out_are_supplied():
    data = cdr(messages.header(5.0, 'door'))
    message = Decoder().decode(raw('acme/msg/Door', data, 'std_msgs/Header header'))
    assert message.header.frame_id == 'door'


def test_two_versions_of_a_type_can_share_a_bag():
    decoder, data = Decoder(), CDR + struct.pack('<i', 3)
    assert decoder.decode(raw('acme/msg/Door', data, 'int32 old')).old == 3
    assert decoder.decode(raw('acme/msg/Door', data, 'int32 new')).new == 3


@pytest.mark.parametrize('definition', ['', 'not a ] definition'])
def test_action_status_is_read_without_a_usable_definition(definition):
    goal = messages.make('unique_identifier_msgs/UUID', np.zeros(16, np.uint8))
    info = messages.make('action_msgs/GoalInfo', goal, messages.header(1.0).stamp)
    status = messages.make('action_msgs/GoalStatus', info, 6)
    data = cdr(messages.make('action_msgs/GoalStatusArray', [status]))
    message = Decoder().decode(raw('action_msgs/msg/GoalStatusArray', data, definition))
    assert message.status_list[0].status == 6


def test_a_standard_type_of_an_older_release_is_read_without_a_definition():
    assert Decoder().decode(humble_range()).range == 2.5


@pytest.mark.parametrize(
    ('message', 'why'),
    [
        (raw('nav2_msgs/action/Dock_FeedbackMessage', CDR), 'no type definition'),
        (raw('acme/srv/Open_Event', CDR), 'service event'),
        (raw('acme/msg/Door', CDR, 'acme/Absent part'), 'unreadable type definition'),
        (raw('Door', b'{}', encoding='json'), 'json encoding, not ROS'),
    ],
)
def test_a_topic_that_cannot_be_read_has_a_reason(message, why):
    assert Decoder().why_not(message.topic) == why
    with pytest.raises(InvalidInputError, match=why):
        Decoder().decode(message)


@pytest.mark.parametrize('data', [b'', CDR, CDR + b'\xff' * 8])
def test_a_damaged_message_does_not_affect_the_next(data):
    decoder = Decoder()
    with pytest.raises(InvalidInputError, match='damaged message'):
        decoder.decode(raw(STRING, data))
    assert decoder.decode(raw(STRING, notes([4])[0][1])).data == '4'


def test_a_ros1_header_loses_its_sequence_number_in_conversion():
    name = 'std_msgs/msg/Header'
    old = NOETIC.types[name](99, messages.header(5.5).stamp, 'map')
    data = Decoder().to_cdr(raw(name, NOETIC.serialize_ros1(old, name), encoding='ros1'), 'jazzy')
    assert data == cdr(messages.header(5.5, 'map'))


def test_a_message_of_an_older_release_gains_the_new_fields_in_conversion():
    data = Decoder().to_cdr(humble_range(), 'jazzy')
    message = messages.TYPES.deserialize_cdr(data, 'sensor_msgs/msg/Range')
    assert (message.range, message.variance) == (2.5, 0)
