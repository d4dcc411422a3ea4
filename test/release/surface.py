"""Lists what memory_node offers to its users, through public entry points only.

surface.yaml is this script's output for the first release. To pin a later release, run it with
that release on PYTHONPATH, on a ROS domain that is otherwise empty:

    python test/release/surface.py > test/release/surface-VERSION.yaml
"""

import argparse
import asyncio
import dataclasses
import inspect
import os
import re
import runpy
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from unittest import mock

import yaml

import memory_node
from memory_node import Config

ROOT = Path(memory_node.__file__).resolve().parents[1]
NO_MODELS = {'text_model': 'none', 'image_model': 'none'}
PRESETS = ('pi', 'jetson', 'warehouse', 'drone', 'inspection', 'keep_everything')
PROTOCOLS = ('__init__', '__enter__', '__exit__', '__len__', '__iter__', '__aiter__')


def python_names():
    """Map each public name to its signature, or to a word for what it is."""
    from memory_node import simulation
    from memory_node.ros import client

    names = {'simulation.PATROL_SETTINGS': type(simulation.PATROL_SETTINGS).__name__}
    for prefix, module in (('', memory_node), ('ros.client.', client)):
        for name in module.__all__:
            names |= {prefix + name + part: value for part, value in _class(getattr(module, name))}
    return names


def _class(kind):
    if not inspect.isclass(kind):
        yield '', _signature(kind) if callable(kind) else type(kind).__name__
        return
    yield '', 'class'
    for base in kind.__mro__[1:]:
        if base is not object and (base.__module__ == 'builtins' or issubclass(base, Exception)):
            yield f' is a {base.__name__}', 'base'
    if kind is Config:  # Its fields are the settings.
        return
    if issubclass(kind, tuple):
        yield '.__new__', _signature(kind.__new__)
    fields = (
        [one.name for one in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    )
    for name in (*fields, *getattr(kind, '_fields', ())):
        yield f'.{name}', 'attribute'
    for name in dir(kind):
        if name in fields or (name.startswith('_') and name not in PROTOCOLS):
            continue
        member = getattr(kind, name)
        if name == '__init__' and not fields and not kind.__name__.endswith('Client'):
            continue  # Users get these from a call, and do not construct them.
        if isinstance(member, property):
            yield f'.{name}', 'attribute'
        elif inspect.isfunction(member) or inspect.ismethod(member):
            yield f'.{name}', [] if name in PROTOCOLS[1:] else _signature(member)


def _signature(function):
    """Return the parameters as they are written, with `/` and `*`, and without annotations."""
    written, kinds = [], inspect.Parameter
    parameters = inspect.signature(function).parameters.values()
    for one in (one for one in parameters if one.name not in ('self', '_cls')):
        if one.kind is kinds.KEYWORD_ONLY and not any(word[0] == '*' for word in written):
            written.append('*')
        written.append(str(one.replace(annotation=one.empty)))
    if only := sum(one.kind is kinds.POSITIONAL_ONLY and one.name != 'self' for one in parameters):
        written.insert(only, '/')
    return written


def settings():
    """Map each setting to its default, and each preset to what it changes."""

    def values(config):
        found = {one.name: getattr(config, one.name) for one in dataclasses.fields(config)}
        return {name: list(v) if isinstance(v, tuple) else v for name, v in found.items()}

    defaults = values(Config())
    return {'default': defaults} | {
        preset: {k: v for k, v in values(Config(preset=preset)).items() if v != defaults[k]}
        for preset in PRESETS
    }


def commands(*words):
    """Map each memctl command to its flags, and to its positional arguments by number."""
    arguments, below, position = {}, {}, 0
    for action in _parser_of(words)._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name in action.choices:
                below |= commands(*words, name)
        elif action.dest != 'help':
            position += not action.option_strings
            arguments |= dict.fromkeys(action.option_strings or [position], _flag(action))
    return {' '.join(('memctl', *words)): arguments} | below


def _parser_of(words):
    """Return the parser that answers `memctl WORDS --help`."""
    with (
        mock.patch.object(argparse.ArgumentParser, 'print_help', autospec=True) as print_help,
        mock.patch.object(sys, 'argv', ['memctl', *words, '--help']),
        suppress(SystemExit),
    ):
        runpy.run_module('memory_node.cli', run_name='__main__')
    return print_help.call_args.args[0]


def _flag(action):
    takes = {0: ['nothing'], '?': ['one'], '*': ['one', 'many'], '+': ['one', 'many']}
    accepts = [*takes.get(action.nargs, ['one'])]
    if isinstance(action, argparse._AppendAction):
        accepts.append('repeats')
    required = action.required and action.nargs not in ('?', '*')
    default = None if action.nargs == 0 or action.default == argparse.SUPPRESS else action.default
    return _argument(accepts, required, default, action.choices)


def _argument(accepts, required, default, choices=None):
    traits = {
        'accepts': accepts,
        'choices': [*choices] if choices else None,
        'required': required or None,
        'default': [*default] if isinstance(default, tuple) else default,
    }
    return {name: value for name, value in traits.items() if value not in (None, '', [])}


def mcp_tools(store):
    """Map each tool that `memctl mcp` lists to its arguments."""
    import mcp

    arguments = ['-m', 'memory_node.cli', 'mcp', '--store', str(store)]
    arguments += [f'--set={name}={value}' for name, value in NO_MODELS.items()]
    server = mcp.StdioServerParameters(command=sys.executable, args=arguments, env={**os.environ})

    async def listing():
        async with mcp.Client(server) as client:
            return (await client.list_tools()).tools

    return {tool.name: _properties(tool.input_schema) for tool in asyncio.run(listing())}


def _properties(schema):
    def forms(one):
        if '$ref' in one:
            return forms(schema['$defs'][one['$ref'].rpartition('/')[2]])
        return [form for part in one['anyOf'] for form in forms(part)] if 'anyOf' in one else [one]

    def argument(name, one):
        types = sorted({form.get('type', 'any') for form in forms(one)})
        choices = [choice for form in forms(one) for choice in form.get('enum', ())]
        return _argument(types, name in schema.get('required', ()), one.get('default'), choices)

    return {name: argument(name, one) for name, one in schema.get('properties', {}).items()}


def launch_arguments():
    """Map each launch file to its arguments, with those of the files that it includes."""
    return {file.name: _declared(file) for file in sorted(ROOT.glob('launch/*.launch.py'))}


def _declared(file):
    """Run a launch file against a mock, since ROS's wheels do not include the launch library."""
    ros = mock.MagicMock()
    ros.ament_index_python.packages.get_package_share_directory.return_value = str(ROOT)
    ros.ament_index_python.packages.get_package_share_path.return_value = ROOT
    imported = re.findall(r'^from ((?:launch|ament_index)\S*)', file.read_text(), re.MULTILINE)
    with mock.patch.dict(sys.modules, {name: attrgetter(name)(ros) for name in imported}):
        runpy.run_path(str(file))['generate_launch_description']()
    found = {}
    for call in ros.launch.actions.DeclareLaunchArgument.call_args_list:
        default = call.kwargs.get('default_value')
        shown = Path(default).name if isinstance(default, str) else None
        found[call.args[0]] = _argument([], default is None, shown)
    for included in re.findall(r'\w+\.launch\.py', str(ros.mock_calls)):
        found = _declared(file.with_name(included)) | found
    return found


@contextmanager
def running_node(name='memory_node', **parameters):
    """Start the node without models, and yield a client once it answers."""
    from memory_node.ros.client import MemoryClient

    command = [sys.executable, '-m', 'memory_node.ros.main', '--ros-args', '-r', f'__node:={name}']
    for pair in (NO_MODELS | parameters).items():
        command += ['-p', '{}:={}'.format(*pair)]
    with subprocess.Popen(command, stdout=sys.stderr) as node:
        try:
            with MemoryClient(f'/{name}', timeout=30) as client:
                while True:
                    assert node.poll() is None, 'the node did not start'
                    with suppress(memory_node.UnavailableError, memory_node.TimedOutError):
                        client.recall(order='latest', k=1, reinforce=False)
                        break
                    time.sleep(0.1)
                yield client
        finally:
            node.send_signal(signal.SIGINT)


@contextmanager
def ros_node():
    """Yield an ordinary node, and the executor that spins it."""
    import rclpy
    from rclpy.executors import SingleThreadedExecutor

    context = rclpy.Context()
    context.init(args=[])
    node = rclpy.create_node('user', context=context)
    executor = SingleThreadedExecutor(context=context)
    executor.add_node(node)
    try:
        yield node, executor
    finally:
        executor.shutdown()
        node.destroy_node()
        context.try_shutdown()


def ros_graph(store, is_complete):
    """List a running node's services, topics and parameters, until `is_complete` or 30 s pass."""
    from rcl_interfaces.srv import ListParameters
    from rclpy.node import NodeNameNonExistentError

    optional = {'sync_topic': '/fleet', 'keepout_resolution': 0.1}
    with running_node(store=store, **optional) as client, ros_node() as (node, executor):
        client.subscribe('alerts', 'spill').close()
        lister = node.create_client(ListParameters, '/memory_node/list_parameters')
        assert lister.wait_for_service(60)
        listed = lister.call_async(ListParameters.Request())
        executor.spin_until_future_complete(listed, 60)
        graph = {'parameters': dict.fromkeys(sorted(listed.result().result.names), 'declared')}
        queries = {
            'services': node.get_service_names_and_types_by_node,
            'publishes': node.get_publisher_names_and_types_by_node,
        }
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline and not is_complete(graph):
            time.sleep(0.2)
            with suppress(NodeNameNonExistentError):
                for part, query in queries.items():
                    graph[part] = {name: types[0] for name, types in query('memory_node', '/')}
        return graph


def _own(graph):
    """Leave out what rclpy adds, which differs between distributions, and the settings."""
    parameters = graph.pop('parameters').keys() - {*settings()['default']}
    parameters.discard('start_type_description_service')
    rclpy_types = ('rcl_interfaces/', 'type_description_interfaces/')
    return {'parameters': dict.fromkeys(sorted(parameters), 'declared')} | {
        part: {name: kind for name, kind in found.items() if not kind.startswith(rclpy_types)}
        for part, found in graph.items()
    }


class _Dumper(yaml.SafeDumper):
    """Writes each signature and each argument on one line."""

    def ignore_aliases(self, data):
        return True

    def represent_dict(self, data):
        inline = data.keys() <= {'accepts', 'choices', 'required', 'default'}
        return self.represent_mapping('tag:yaml.org,2002:map', data, flow_style=inline)

    def represent_list(self, data):
        return self.represent_sequence('tag:yaml.org,2002:seq', data, flow_style=True)


_Dumper.add_representer(dict, _Dumper.represent_dict)
_Dumper.add_representer(list, _Dumper.represent_list)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        surface = {
            'python': python_names(),
            'settings': settings(),
            'memctl': commands(),
            'mcp': mcp_tools(folder / 'mcp.mem'),
            'launch': launch_arguments(),
            'node': _own(ros_graph(folder / 'node.mem', lambda graph: False)),
        }
    print('# Written by surface.py from a release. Never edit it.')
    print(yaml.dump(surface, Dumper=_Dumper, sort_keys=False, width=100), end='')


if __name__ == '__main__':
    main()
