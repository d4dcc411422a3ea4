"""Stands in for `ros2 launch` and `ros2 service call` where there is no `ros2` command.

The ROS wheels have neither `launch`, `launch_ros` nor `ros2cli`. This has the few classes that our
launch files use, with their rule that launch arguments are global outside a group. It runs a launch
file's own code and starts the real processes, but cannot show that `launch` accepts the file: for
that, run the same tests with a ROS sourced.
"""

import importlib
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from types import SimpleNamespace

import yaml
from ament_index_python.packages import get_package_prefix, get_package_share_path

ROS2 = ['ros2'] if shutil.which('ros2') else [sys.executable, __file__]


class Context:
    """The state of a launch. An action or a substitution is a function that takes it."""

    def __init__(self, arguments, folder):
        self.arguments, self.folder = arguments, folder
        self.processes, self.exit_handlers, self.is_shutdown = [], [], False

    def run(self, actions):
        for action in actions:
            action(self)

    def text(self, value):
        return value if isinstance(value, str) else value.perform(self)

    def shut_down(self, *_):
        self.is_shutdown = True


def LaunchDescription(actions):
    return lambda context: context.run(actions)


def GroupAction(actions):
    def run(context):
        outside = dict(context.arguments)
        context.run(actions)
        context.arguments = outside

    return run


def DeclareLaunchArgument(name, *, default_value=None, description):
    def run(context):
        if context.arguments.setdefault(name, default_value) is None:
            sys.exit(f'the launch argument {name} is required')

    return run


def LaunchConfiguration(name, *, default=None):
    fallback = {} if default is None else {name: default}
    return SimpleNamespace(perform=lambda context: (fallback | context.arguments)[name])


def PythonLaunchDescriptionSource(path):
    return lambda context: runpy.run_path(path)['generate_launch_description']()(context)


def IncludeLaunchDescription(source, *, launch_arguments=()):
    return lambda context: context.arguments.update(launch_arguments) or source(context)


def OpaqueFunction(*, function):
    return lambda context: context.run(function(context))


def LogInfo(*, msg):
    return lambda context: print(context.text(msg), flush=True)


def ExecutableInPackage(executable, package):
    return f'{get_package_prefix(package)}/lib/{package}/{executable}'


def ExecuteProcess(*, cmd, name, output):
    return lambda context: context.processes.append(subprocess.Popen([*map(context.text, cmd)]))


def ParameterValue(value, *, value_type):
    def perform(context):
        text = context.text(value)
        return text if value_type is str else value_type(yaml.safe_load(text))

    return SimpleNamespace(perform=perform)


def Node(*, package, executable, namespace, parameters, ros_arguments, output, sigterm_timeout):
    def as_file(context, source):
        if isinstance(source, str):
            return source
        values = {name: context.text(value) for name, value in source.items()}
        with tempfile.NamedTemporaryFile('w', dir=context.folder, delete=False) as file:
            yaml.safe_dump({'/**': {'ros__parameters': values}}, file)
        return file.name

    def run(context):
        cmd = [ExecutableInPackage(executable, package), '--ros-args', *ros_arguments]
        if name := context.text(namespace).lstrip('/'):
            cmd += ['-r', f'__ns:=/{name}']
        for source in parameters:
            cmd += ['--params-file', as_file(context, source)]
        ExecuteProcess(cmd=cmd, name=executable, output=output)(context)

    return run


def OnProcessExit(*, on_exit):
    return on_exit


def RegisterEventHandler(handler):
    return lambda context: context.exit_handlers.append(handler)


def Shutdown(*, reason):
    return Context.shut_down


def launch(*words):
    for name in (
        *('launch', 'launch.actions', 'launch.event_handlers', 'launch.substitutions'),
        *('launch.launch_description_sources', 'launch_ros', 'launch_ros.actions'),
        *('launch_ros.parameter_descriptions', 'launch_ros.substitutions'),
    ):
        sys.modules[name] = sys.modules[__name__]
    *package, file = (word for word in words if ':=' not in word)
    if package:
        file = str(get_package_share_path(*package) / 'launch' / file)
    with tempfile.TemporaryDirectory() as folder:
        context = Context(dict(word.split(':=', 1) for word in words if ':=' in word), folder)
        signal.signal(signal.SIGINT, context.shut_down)
        try:
            PythonLaunchDescriptionSource(file)(context)
            while context.processes and not context.is_shutdown:
                time.sleep(0.05)
                for process in [one for one in context.processes if one.poll() is not None]:
                    context.processes.remove(process)
                    for handler in context.exit_handlers:
                        context.run(handler(process, context))
        finally:
            for process in context.processes:
                process.send_signal(signal.SIGINT)
                process.wait()


def service_call(service, type_name, request):
    import rclpy

    module, _, name = type_name.replace('/', '.').rpartition('.')
    kind = getattr(importlib.import_module(module), name)
    rclpy.init()
    node = rclpy.create_node('requester')
    client = node.create_client(kind, service)
    client.wait_for_service()
    future = client.call_async(kind.Request(**yaml.safe_load(request)))
    rclpy.spin_until_future_complete(node, future)
    print(f'response:\n{future.result()!r}')
    node.destroy_node()
    rclpy.shutdown()


if __name__ == '__main__':
    match sys.argv[1:]:
        case ['launch', *words]:
            launch(*words)
        case ['service', 'call', *words]:
            service_call(*words)
        case _:
            sys.exit(__doc__)
