"""The node's parameters: every field of `Config`, and `store` and `autostart`."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node

from memory_node import validation
from memory_node.config import NODE_SETTINGS, Config, default_store, values
from memory_node.errors import InvalidInputError

_CHANGE_WHILE_OPEN = frozenset(
    ('vector_weight', 'words_weight', 'visual_weight', 'activation_weight')
) | {'near_radius', 'model_timeout'}


class Parameters:
    """Declares the parameters and checks each change. `on_change` is set while a store is open.

    Types are dynamic, so that a file may say 1 for 1.0, or a lone string for a list.
    """

    def __init__(self, node: Node) -> None:
        self.on_change: Callable[[Config], None] | None = None
        self._node = node
        overrides = {name: p.value for name, p in node._parameter_overrides.items()}
        overrides = values.as_meant(overrides, fields(Config))
        descriptions = {f.name: f.metadata['description'] for f in fields(Config)} | NODE_SETTINGS
        self._given = {name: value for name, value in overrides.items() if name in descriptions}
        shown: dict[str, Any] = {'store': self.store, 'autostart': self.autostart}
        shown |= vars(self.config())
        for name, description in descriptions.items():
            if not node.has_parameter(name):
                value = list(shown[name]) if isinstance(shown[name], tuple) else shown[name]
                descriptor = ParameterDescriptor(description=description, dynamic_typing=True)
                node.declare_parameter(name, value, descriptor, ignore_override=True)
        for name in overrides.keys() - descriptions.keys():
            if not name.startswith(values.ROS_OWN):  # Not an error: a file may serve several nodes.
                node.get_logger().warning(str(validation.unknown('parameter', name, descriptions)))
        self._known = set(descriptions)
        node.add_on_set_parameters_callback(self._check)

    @property
    def store(self) -> str:
        """The store's folder."""
        return validation.text('store', self._given.get('store') or default_store())

    @property
    def autostart(self) -> bool:
        """Whether the node configures and activates itself."""
        return validation.flag('autostart', self._given.get('autostart', True))

    def config(self) -> Config:
        """Return the settings as they stand."""
        return Config(**{k: v for k, v in self._given.items() if k not in NODE_SETTINGS})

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
        except InvalidInputError as error:
            self._given = before
            return SetParametersResult(successful=False, reason=str(error))
        if self.on_change:
            self.on_change(config)
        return SetParametersResult(successful=True)
