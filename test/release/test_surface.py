"""A program, a parameter file or a script that was written for a release still works."""

from pathlib import Path

import pytest
import yaml
from release import surface

RELEASED = yaml.safe_load(Path(__file__).with_name('surface.yaml').read_text())


def parse(signature):
    """Return the positional parameters, those that may be named, and the kinds of star."""
    positional, named, stars = [], {}, set()
    for word in signature:
        name, equals, default = word.partition('=')
        if word == '/':
            named.clear()
        elif word.startswith('*'):
            stars.add('**' if word.startswith('**') else '*' if word == '*' else '*args')
        else:
            named[name] = default if equals else None
            if not stars:
                positional.append((name, named[name]))
    return positional, named, stars - {'*'}


def signature_breaks(released, today):
    """Say how a call that fitted the released signature could fail or change today."""
    (old_order, old, old_stars), (new_order, new, new_stars) = parse(released), parse(today)
    names = [name for name, _ in old_order]
    if [name for name, _ in new_order[: len(names)]] != names:
        yield f'the positional parameters were {names}'
    old, new = dict(old_order) | old, {n: d for n, d in new_order if n not in old} | new
    for name, default in old.items():
        if name not in new:
            yield f'{name} is gone'
        elif default not in (None, new[name]):
            yield f'the default of {name} was {default}'
    yield from (f'{name} is required' for name in new.keys() - old.keys() if new[name] is None)
    yield from (f'{star} is gone' for star in old_stars - new_stars)


def argument_breaks(released, today):
    """The same for the arguments of a command, a tool or a launch file."""
    for name, old in released.items():
        new = today.get(name)
        if new is None:
            yield f'{name} is gone'
            continue
        if not {*old.get('accepts', ())} <= {*new.get('accepts', ())}:
            yield f'{name} accepted {old["accepts"]}'
        if 'choices' in new and not {*old.get('choices', [None])} <= {*new['choices']}:
            yield f'{name} has fewer choices'
        # An argument without a default of its own leaves it to the call, whose default is pinned.
        if 'default' in old and new.get('default', old['default']) != old['default']:
            yield f'the default of {name} was {old["default"]}'
    for name, new in today.items():
        if new.get('required') and not released.get(name, {}).get('required'):
            yield f'{name} is required'


def value_breaks(released, today):
    for name, value in released.items():
        if name not in today or today[name] != value:
            yield f'{name} was {value!r}, and is {today.get(name, "gone")!r}'


def python_breaks(released, today):
    if isinstance(released, list) and isinstance(today, list):
        if '**arguments' in released and not parse(today)[2]:  # A client's recall, spelt out
            released = RELEASED['python']['Memory.recall']
        yield from signature_breaks(released, today)
    elif released != today:
        yield f'it was a {released}'


def breaks(released, today, compare):
    gone = [f'{name} is gone' for name in released if name not in today]
    kept = (name for name in released if name in today)
    return gone + [
        f'{name}: {how}' for name in kept for how in compare(released[name], today[name])
    ]


def test_python_names_and_signatures():
    assert breaks(RELEASED['python'], surface.python_names(), python_breaks) == []


def test_settings_and_presets():
    assert breaks(RELEASED['settings'], surface.settings(), value_breaks) == []


def test_memctl_commands_and_flags():
    assert breaks(RELEASED['memctl'], surface.commands(), argument_breaks) == []


def test_mcp_tools_and_their_arguments(store):
    pytest.importorskip('mcp', reason='the extra "mcp" is not installed')
    assert breaks(RELEASED['mcp'], surface.mcp_tools(store), argument_breaks) == []


def test_launch_arguments():
    assert breaks(RELEASED['launch'], surface.launch_arguments(), argument_breaks) == []


def test_the_nodes_services_topics_and_parameters(ros_domain, store):
    settings = dict.fromkeys(RELEASED['settings']['default'], 'declared')
    released = RELEASED['node'] | {'parameters': RELEASED['node']['parameters'] | settings}
    graph = surface.ros_graph(store, lambda graph: not breaks(released, graph, value_breaks))
    assert breaks(released, graph, value_breaks) == []


@pytest.mark.parametrize(
    ('today', 'compatible'),
    [
        ('a b=1 * c=2 **more', True),
        ('a b=1 d=0 * e=0 c=2 **more', True),
        ('a=0 b=1 c=2 **more', True),
        ('a * c=2 **more', False),
        ('a renamed=1 * c=2 **more', False),
        ('a d=0 b=1 * c=2 **more', False),
        ('a * b=1 c=2 **more', False),
        ('a / b=1 * c=2 **more', False),
        ('a b * c=2 **more', False),
        ('a b=1 * c=3 **more', False),
        ('a b=1 * c=2 d **more', False),
        ('a b=1 * c=2', False),
    ],
)
def test_only_an_optional_parameter_may_join_a_signature(today, compatible):
    found = list(signature_breaks(['a', 'b=1', '*', 'c=2', '**more'], today.split()))
    assert (not found) == compatible


@pytest.mark.parametrize(
    ('today', 'compatible'),
    [
        ({'-a': {'accepts': ['one', 'many'], 'choices': [1, 2, 3]}, '-b': {}}, True),
        ({'-b': {'accepts': ['one']}}, False),
        ({'-a': {'accepts': ['nothing']}}, False),
        ({'-a': {'accepts': ['one'], 'choices': [1]}}, False),
        ({'-a': {'accepts': ['one'], 'default': 2}}, False),
        ({'-a': {'accepts': ['one'], 'required': True}}, False),
        ({'-a': {'accepts': ['one']}, '-b': {'required': True}}, False),
    ],
)
def test_only_an_optional_argument_may_join_a_command(today, compatible):
    released = {'-a': {'accepts': ['one'], 'choices': [1, 2], 'default': 1}}
    assert (not list(argument_breaks(released, today))) == compatible
