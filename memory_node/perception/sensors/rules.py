"""Topics that the settings give a meaning to, whatever their type."""

from typing import Any

from memory_node.config.rules import state_rule, translator_rule, watch_rule
from memory_node.perception.counts import UnusableError
from memory_node.perception.scene import Offer, Reader, Scene, Sense
from memory_node.perception.selection import fits
from memory_node.perception.sensors.reader import SensorReader
from memory_node.perception.sensors.states import StateField
from memory_node.perception.sensors.translators import Translation, load
from memory_node.perception.sensors.watches import Watch

_Use = Watch | StateField | Translation


class Rules(Sense):
    """The `watch`, `states` and `translators` settings.

    Raises:
        InvalidInputError: A translator cannot be loaded.
    """

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._watches = [watch_rule(entry) for entry in scene.config.watch]
        self._states = [state_rule(entry) for entry in scene.config.states]
        self._translators = {r: load(r) for r in map(translator_rule, scene.config.translators)}
        self._readers: list[_RuleReader] = []

    def asks_for(self, topic: str) -> bool:
        """Tell whether a rule names a topic."""
        names = [rule.topic for rule in (*self._watches, *self._states)]
        names += [rule.source for rule in self._translators if rule.source.startswith('/')]
        return any(fits(topic, name) for name in names)

    def readers(self, offer: Offer) -> list[Reader]:
        """Return one reader for all the rules of a topic."""
        scene, topic = self.scene, offer.topic
        uses: list[_Use] = [Watch(scene, topic, r) for r in self._watches if fits(topic, r.topic)]
        uses += [StateField(scene, topic, r) for r in self._states if fits(topic, r.topic)]
        uses += [
            Translation(scene, topic, f'{rule.module}:{rule.name}', code)
            for rule, code in self._translators.items()
            if rule.source == offer.type_name or fits(topic, rule.source)
        ]
        if not uses:
            return []
        self._readers.append(_RuleReader(topic, scene, uses))
        return [self._readers[-1]]

    def tick(self) -> None:
        """Let the readers hand over what is due."""
        for reader in self._readers:
            reader.tick()


class _RuleReader(SensorReader):
    reads_any_field = True

    def __init__(self, topic: str, scene: Scene, uses: list[_Use]) -> None:
        super().__init__(topic, scene)
        self._uses = uses
        self.parts += uses
        self.gives_meaning = not all(isinstance(use, Watch) for use in uses)

    def read(self, message: Any) -> str | None:
        time = self.time_of(message)
        reasons, errors = [], []
        for use in self._uses:
            try:
                reasons.append(use.take(time, message))
            except UnusableError as error:  # One wrong rule must not silence the others.
                errors.append(error)
        if len(errors) > 1:
            reason = '; '.join(error.reason for error in errors)
            raise UnusableError(reason, '; '.join(map(str, errors)))
        if errors:
            raise errors[0]
        return reasons[0] if all(reasons) else None
