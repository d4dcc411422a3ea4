"""The patrol's battery. It runs low on the way back, and charges on the dock."""

import math
from collections.abc import Iterator

import numpy as np

from memory_node.simulation import messages, script

TOPIC = '/battery_state'
RATE = 2
_AT_START, _AT_DOCK = 0.26, 0.18
_CHARGING, _DISCHARGING = 1, 2


def stream() -> Iterator[script.Entry]:
    """Yield the readings."""
    for time in script.ticks(RATE):
        docked = time >= script.DOCKED
        share = _AT_START + (_AT_DOCK - _AT_START) * min(time / script.DOCKED, 1)
        state = messages.make(
            'sensor_msgs/BatteryState',
            messages.header(script.START + time),
            voltage=22 + 6 * share,
            temperature=math.nan,
            current=8.0 if docked else -4.0,
            charge=math.nan,
            capacity=math.nan,
            design_capacity=math.nan,
            percentage=share,
            power_supply_status=_CHARGING if docked else _DISCHARGING,
            power_supply_health=0,
            power_supply_technology=0,
            present=True,
            cell_voltage=np.empty(0, np.float32),
            cell_temperature=np.empty(0, np.float32),
            location='',
            serial_number='',
        )
        yield script.Entry(time, TOPIC, state)
