"""The node's parameters: every field of `Config`, its named rules, `store` and `autostart`."""

from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node

from memory_node import validation
from memory_node.config import NODE_SETTINGS, Config, default_store, from_parameters, values
from memory_node.config.memory import without_password
from memory_node.errors import InvalidInputError

_CHANGE_WHILE_OPEN = frozenset(
    ('vector_weight', 'words_weight', 'visual_weight', 'activation_weight')
) | {'near_radius', 'model_timeout'}


def _warn_of_unknown(node: Node, names: Collection[str], known: Collection[str]) -> None:
    """An unknown parameter is not an error, since one file may serve several nodes."""
    for name in sorted({dotted.partition('.')[0] for dotted in names} - set(values.ROS_OWN)):
        if name in known:
            node.get_logger().warning(f'{name} takes no nested keys, so they are ignored')
        else:
            node.get_logger().warning(str(validation.unknown('parameter', name, known)))


class Parameters:
    """Declares the parameters and checks each change. `on_change` is set while a store is open.

    Types are dynamic, so that a file may say 1 for 1.0, or a lone string for a list.
    """

    def __init__(self, node: Node) -> None:
        self.on_change: Callable[[Config], None] | None = None
        overrides = {name: p.value for name, p in node._parameter_overrides.items()}  # noqa: SLF001
        overrides = values.coerce(overrides, fields(Config))
        descriptions = {f.name: f.metadata['description'] for f in fields(Config)} | NODE_SETTINGS
        rules = {n: value for n, value in overrides.items() if n.startswith(values.RULE_PREFIXES)}
        self._given = {n: value for n, value in overrides.items() if n in descriptions} | rules
        _warn_of_unknown(node, overrides.keys() - self._given.keys(), descriptions)
        shown: dict[str, Any] = {'store': self.store, 'autostart': self.autostart}
        shown |= vars(self.config()) | rules
        shown['archive'] = without_password(shown['archive'])
        # `ros2 param dump` fails if both `watch` and `watch.x` exist, so one form is declared.
        for name in rules:
            if (parent := name.partition('.')[0]) not in self._given:
                descriptions.pop(parent, None)
                descriptions[name] = f'A key of a rule in {parent}.'
        for name, description in descriptions.items():
            if not node.has_parameter(name):
                value = list(shown[name]) if isinstance(shown[name], tuple) else shown[name]
                descriptor = ParameterDescriptor(description=description, dynamic_typing=True)
                node.declare_parameter(name, value, descriptor, ignore_override=True)
        self._known = set(descriptions)
        node.add_on_set_parameters_callback(self._check)

    @property
    def store(self) -> str:
        """The store's folder."""
        return validation.text('store', self._given.get('store') or default_store())

    @property
    def autostart(self) -> bool:
        """Whether the node configures and activates itself."""
        given = self._given.get('autostart')
        return given is None or validation.flag('autostart', given)

    def config(self) -> Config:
        """Return the settings with every change so far."""
        return from_parameters(self._given)

    def _check(self, parameters: list[Any]) -> SetParametersResult:
        changes = {p.name: p.value for p in parameters if p.name in self._known}
        before = self._given
        try:
            if self.on_change and (fixed := changes.keys() - _CHANGE_WHILE_OPEN):
                raise InvalidInputError(
                    f'{min(fixed)} is read when the node is configured; clean the node up first'
                )
            self._given = before | changes
            config, _, _ = self.config(), self.store, self.autostart
            if 'archive' in changes and without_password(config.archive) != config.archive:
                raise InvalidInputError(
                    'anyone can read a parameter that is set so; put the password in ~/.pgpass'
                )
        except InvalidInputError as error:
            self._given = before
            return SetParametersResult(successful=False, reason=str(error))
        if self.on_change:
            self.on_change(config)
        return SetParametersResult(successful=True)
