"""Serving a store in this process, and reading its page in a browser."""

import json
import socket
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager

import numpy as np
import uvicorn
from robot import START
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from memory_node import Config
from memory_node.cli.serve import source_of
from memory_node.report.server import application

NO_MODELS = {'text_model': 'none', 'image_model': 'none', 'region_model': 'none'}
HOSTILE = [
    '</script><script>alert(1)</script>',
    '<!--<script>',
    '<img src="missing.png" onerror="alert(2)">',
    '&lt;b&gt; $data ${script} \\u003c "\' `',
    'a\u2028b\u2029c \u202eright to left \ufeff 倉庫 🤖 e\u0301\u0301\u0301',
    '__proto__',
]


@contextmanager
def served(store, *, token='', read_only=False, **settings):
    """Serve a store on a free port of loopback, and give the address."""
    with (
        source_of(store, Config(**NO_MODELS | settings), read_only=read_only) as source,
        socket.create_server(('127.0.0.1', 0)) as listener,
    ):
        app = application(source, token)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan='off', ws='none'))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f'http://127.0.0.1:{listener.getsockname()[1]}/'
        finally:
            server.should_exit = True
            thread.join()


def call(url, body=None, **headers):
    """Make a request, a POST if it has a body. Gives the status, the reply and its headers."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    named = {'Content-Type': 'application/json'}
    named |= {name.replace('_', '-').title(): value for name, value in headers.items()}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = direct.open(urllib.request.Request(url, data, named), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        is_json = response.headers.get_content_type() == 'application/json'
        return (
            response.status,
            (json.loads if is_json else bytes)(response.read()),
            response.headers,
        )


def settled(page):
    """Wait until the page has the contents of its filters, and its open episode."""
    page.wait_for_function(
        """() => contents && (!source.isLive || contents.key === filterKey())
          && (!view.id || byId('detail-body').dataset.id === view.id)"""
    )
    return page


def titles(page, section='episodes'):
    rows = f'#{section} .list > .row .title, #{section} .card > .row .title'
    return settled(page).locator(rows).all_text_contents()


def count(page, section='episodes'):
    return settled(page).text_content(f'#{section} h2 small')


def told(page, selector='#detail'):
    return settled(page).text_content(selector)


def mark_of(page, text, view='mapView'):
    """Return where on its canvas an episode is drawn."""
    find = f'(text) => {view}.marks.filter((m) => m.episode.text === text).map((m) => [m.x, m.y])'
    ((x, y),) = settled(page).evaluate(find, text)
    return {'x': x, 'y': y}


def learn_a_procedure(memory, clock):
    """Dock until sleep has an insight, and the procedure 'backing up'."""
    for n in range(40):
        for dock in ('dock 1', 'dock 2'):
            clock.time += 7000
            fields = {'subject': dock, 'durable': False}
            if dock == 'dock 2' and n % 2:
                memory.remember('Docking failed: lost marker', outcome='failed', **fields)
                clock.time += 20
                memory.remember('Docked after backing up', outcome='succeeded', **fields)
            else:
                memory.remember('Docked', outcome='succeeded', **fields)
    memory.consolidate()


def write_bumper_bag(path):
    """Write a drive of 63 s, with two notes 11 s apart and a bumper that no sense reads."""
    types = get_typestore(Stores.ROS2_JAZZY)
    types.register(get_types_from_msg('int8 left_front', 'acme_msgs/msg/Bump'))

    def make(name, *fields):
        return types.types[name.replace('/', '/msg/')](*fields)

    def odometry(second):
        header = make('std_msgs/Header', make('builtin_interfaces/Time', second, 0), 'odom')
        at = make('geometry_msgs/Point', (second - START) / 2, 0, 0)
        pose = make('geometry_msgs/Pose', at, make('geometry_msgs/Quaternion', 0, 0, 0, 1))
        twist = make('geometry_msgs/Twist', *[make('geometry_msgs/Vector3', 0.5, 0, 0)] * 2)
        return make(
            'nav_msgs/Odometry',
            header,
            'base_link',
            make('geometry_msgs/PoseWithCovariance', pose, np.zeros(36)),
            make('geometry_msgs/TwistWithCovariance', twist, np.zeros(36)),
        )

    with Writer(path, version=9) as bag:
        connections = {}
        for second in range(int(START), int(START) + 64):
            messages = {'/odom': odometry(second), '/bump': make('acme_msgs/Bump', 0)}
            if second - START in (20, 31):
                messages['/note'] = make('std_msgs/String', f'Passed shelf {second % 100}')
            for topic, message in messages.items():
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = bag.add_connection(topic, kind, typestore=types)
                bag.write(connections[topic], second * 10**9, types.serialize_cdr(message, kind))
