"""The settings of the store, the models, recall, learning, sync, the archive and display."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from memory_node import validation
from memory_node.config.values import fraction, lines, not_negative, path, setting
from memory_node.episode import DEFAULT_NAMESPACE
from memory_node.errors import InvalidInputError

NEW_STORE_BUDGET_MB = 2048
NODE_BANDWIDTH_KB = 200.0
_SCHEME = re.compile(r'\s*postgres(?:ql)?://', re.IGNORECASE)
_SECRET_KEY = re.compile(r'(?:password|passwd|pwd|secret|_key)\s*=', re.IGNORECASE)
_PORT_AND_QUERY = re.compile(r':\d+/[^@]*\?')
_NO_PORT = re.compile(r'[^:/?=[]*:(?!\d*(?:[/?,]|$))')
_BUCKET = re.compile(r's3://[\w.-]+(/[^?@]*)?(\?((endpoint|region)=[^&@?]*&?)*)?')


@dataclass(frozen=True, init=False)
class StoreSettings:
    """The store on disk, and what episodes are stamped with."""

    disk_budget_mb: float | None = setting(
        None,
        partial(validation.number, low=1, high=2**20),
        "The size limit of the store's folder, in MiB. If unset, an existing store keeps its limit"
        f' and a new one gets {NEW_STORE_BUDGET_MB}.',
    )
    commit_period: float = setting(
        5.0,
        partial(validation.number, low=0.01, high=3600),
        'The maximum time before an episode from a topic is written to disk, in seconds.',
    )
    ns: str = setting(
        DEFAULT_NAMESPACE,
        validation.word,
        "The namespace of episodes that do not name one. Use 'sim' in a simulator.",
    )
    allow_forget: bool = setting(
        True,
        validation.flag,
        'Whether episodes may be deleted on request, including a request from another robot.',
    )
    image_max_age_days: float | None = setting(
        None,
        partial(validation.number, low=1e-4, high=1e6),
        "The age at which an episode's images are dropped, in days. The episode and its vectors "
        'stay. If unset, age drops none.',
    )
    no_image_places: tuple[str, ...] = setting(
        (),
        lines,
        'The names of the places in which no image is kept. If there are any, neither is an image '
        'whose position is unknown.',
    )
    map_id: str = setting(
        '',
        validation.word,
        'The name of the map in use. Poses of different maps are never compared.',
    )
    use_sim_time: bool = setting(
        False,
        validation.flag,
        'Take the time from /clock (a simulator or a bag). Its jumps are not treated as clock '
        'faults.',
    )


PROVIDERS = ('auto', 'tensorrt', 'cuda', 'cpu')
_VOCABULARY = (
    *('person', 'pallet', 'forklift', 'cardboard box', 'shelf', 'cart', 'barrel', 'ladder'),
    *('door', 'stairs', 'traffic cone', 'fire extinguisher', 'charging station', 'puddle'),
    *('smoke', 'fire', 'car', 'truck', 'tree', 'building', 'fence', 'pipe', 'power line'),
    'solar panel',
)


@dataclass(frozen=True, init=False)
class ModelSettings:
    """The text and image models."""

    model_dir: str = setting(
        '',
        path,
        'Where memctl models keeps the models. Empty means $MEMORY_NODE_MODELS, or else '
        '~/.cache/memory_node/models.',
    )
    text_model: str = setting(
        'minilm',
        path,
        'The text model: a name in model_dir, the path of a manifest, server:NAME for an embedding '
        'model at language_url, or none.',
    )
    image_model: str = setting(
        'siglip',
        path,
        'The image model: siglip, siglip-fast, a name in model_dir, a manifest, or none.',
    )
    region_model: str = setting(
        'owlvit',
        path,
        'The model that finds objects in keyframes: owlvit, owlvit-fast, a manifest, or none. It '
        'needs an image_model.',
    )
    vocabulary: tuple[str, ...] = setting(
        _VOCABULARY,
        validation.words,
        'The object classes that images are tagged with. Searching for one does not need the text '
        'encoder of the image model.',
    )
    provider: str = setting(
        'auto',
        partial(validation.choice, choices=PROVIDERS),
        'The ONNX Runtime execution provider of the image model: auto, tensorrt, cuda or cpu.',
    )
    model_threads: int = setting(
        1,
        partial(validation.integer, low=1, high=256),
        'The number of CPU threads that each model may use.',
    )
    model_timeout: float = setting(
        10.0,
        partial(validation.number, low=0, high=86_400),
        'How long a recall with no deadline waits for the image model, in seconds.',
    )


ON_SERVER = 'server:'  # Before the name of a text model that is at `language_url`


def _url(name: str, value: Any) -> str:
    """Check a server's address. No error quotes it, since it might hold a password."""
    url = validation.text(name, value).strip().rstrip('/')
    try:
        parts = urlsplit(url)
        is_http = parts.scheme in ('http', 'https') and parts.hostname and parts.port != 0
    except ValueError:
        is_http = False
    if url and not (is_http and url.isprintable() and ' ' not in url):
        raise InvalidInputError(f'{name} must be an address such as http://127.0.0.1:8080/v1')
    if any(mark in url for mark in '@?#'):
        raise InvalidInputError(
            f'{name} may hold no password or query; put a key in $MEMORY_NODE_API_KEY'
        )
    return url


@dataclass(frozen=True, init=False)
class LanguageSettings:
    """The user's own language model."""

    language_url: str = setting(
        '',
        _url,
        'The base URL of an OpenAI-compatible server, such as http://127.0.0.1:8080/v1. Empty means'
        ' none. A key is read from $MEMORY_NODE_API_KEY.',
    )
    language_model: str = setting(
        '',
        validation.word,
        'The chat model at language_url that reads notes, and questions whose answer is uncertain. '
        'Empty means none.',
    )
    language_timeout: float = setting(
        10.0,
        partial(validation.number, low=0.01, high=3600),
        'The longest wait for one reply from language_url, in seconds.',
    )


@dataclass(frozen=True, init=False)
class RecallSettings:
    """The defaults of queries, and the weights of a score."""

    near_radius: float = setting(
        5.0, not_negative, 'The default radius of a recall near a place, in metres.'
    )
    blocking_states: tuple[str, ...] = setting(
        ('blocked', 'obstructed', 'impassable', 'closed', 'shut', 'locked'),
        validation.words,
        'The state values that count as blocked, for routes and for the keepout mask.',
    )
    keepout_resolution: float | None = setting(
        None,
        partial(validation.number, low=0.01, high=10),
        'The resolution of ~/keepout_mask, in metres per cell. If unset, no mask is published.',
    )
    vector_weight: float = setting(
        0.6,
        not_negative,
        'The weight of text embedding similarity in a score, relative to words_weight.',
    )
    words_weight: float = setting(
        0.4,
        not_negative,
        'The weight of keyword matching (BM25) in a score, relative to vector_weight.',
    )
    visual_weight: float = setting(
        1.0,
        not_negative,
        'The weight of image similarity in a score; at 1 it counts as much as text.',
    )
    activation_weight: float = setting(
        0.05, not_negative, 'The maximum bonus to the score of a recent or often recalled episode.'
    )


EVICTIONS = ('weakest', 'oldest', 'none')
_DEFAULT_DRIVE = 0.5


def drive(entry: str) -> tuple[str, float]:
    """Split 'leaks=0.9' into its words and its weight."""
    words, equals, weight = entry.rpartition('=')
    if not equals:
        return entry, _DEFAULT_DRIVE
    try:
        if words.strip():
            return words.strip(), fraction(f'the weight of the drive {entry!r}', float(weight))
    except ValueError as error:
        if isinstance(error, InvalidInputError):
            raise
    raise InvalidInputError(f"a drive is 'words' or 'words=weight', not {entry!r}")


def _drives(name: str, value: Any) -> tuple[str, ...]:
    entries = lines(name, value)
    for entry in entries:
        drive(entry)
    return entries


@dataclass(frozen=True, init=False)
class LearningSettings:
    """Eviction, forgetting, association and consolidation."""

    eviction: str = setting(
        'weakest',
        partial(validation.choice, choices=EVICTIONS),
        'Which episodes are evicted when the store is full: weakest, oldest or none. With none, a '
        'full store refuses new episodes, and consolidation neither merges nor drops anything.',
    )
    stability_days: float = setting(
        7.0,
        partial(validation.number, low=0.001, high=1e6),
        'The time in which the retention of an ordinary note decays to 37%, in days. Other kinds '
        'scale with it.',
    )
    association_weight: float = setting(
        0.5,
        fraction,
        "How far an episode's score is raised towards that of a hit that it is associated with.",
    )
    context_weight: float = setting(
        0.12,
        not_negative,
        'The maximum bonus to the score of an episode associated with what was just recalled.',
    )
    drives: tuple[str, ...] = setting(
        (),
        _drives,
        "Mission priorities, such as 'leaks=0.9'. Each raises the importance of matching text and "
        'images by that fraction of the way to 1.',
    )
    sleep_after: float = setting(
        300.0,
        not_negative,
        'The idle time after which the node consolidates, in seconds. It also does so while '
        'charging. 0 turns both off.',
    )
    allow_approvals: bool = setting(
        False,
        validation.flag,
        "Whether the node's ~/approve service may raise a procedure's level.",
    )


@dataclass(frozen=True, init=False)
class FleetSettings:
    """Sync between robots."""

    sync_topic: str = setting(
        '',
        validation.word,
        'The topic on which robots share their episodes, such as /fleet. Empty turns sync off.',
    )
    sync_min_importance: float = setting(
        0.0,
        fraction,
        'Episodes below this importance are neither sent to other robots nor accepted.',
    )
    sync_kinds: tuple[str, ...] = setting(
        (), lines, 'The kinds of episode that are sent and accepted. Empty means all.'
    )
    sync_namespaces: tuple[str, ...] = setting(
        (),
        lines,
        'The namespaces whose episodes are sent and accepted. Empty means all. With site, so is '
        "what is about the site in each robot's own ns.",
    )
    sync_attachments: bool = setting(
        False,
        validation.flag,
        "Copy all attachments of other robots' episodes. If false, they are fetched on request.",
    )
    sync_bandwidth_kb: float = setting(
        100.0,
        partial(validation.number, low=1, high=2**20),
        'The limit on what sync sends to all other robots together, in KiB/s.',
    )
    sync_mix_simulated: bool = setting(
        False,
        validation.flag,
        'Accept episodes recorded in simulated time on a real robot, and the reverse.',
    )


def _dsn(name: str, value: Any) -> str:
    """Check a DSN. No error quotes it, since it might hold a password."""
    if not isinstance(value, str) or not value.isprintable():
        raise InvalidInputError(f'{name} must be a DSN such as postgresql://USER@HOST/DATABASE')
    return value.strip()


def without_password(dsn: str) -> str:
    """Return a DSN to show. It hides too much rather than too little of a malformed one."""
    scheme = found[0] if (found := _SCHEME.match(dsn)) else ''
    rest = unquote(dsn[len(scheme) :])
    key, colon, at = _SECRET_KEY.search(rest), rest.find(':'), rest.rfind('@')
    if key and not (0 <= colon < min(at, key.start()) and not _PORT_AND_QUERY.match(rest, colon)):
        return f'{scheme}{rest[: key.end()]}***'
    if 0 <= colon < at:
        is_in_password = key and key.start() < at  # Or the @ is in that key's value.
        return f'{scheme}{rest[:colon]}:***{"" if is_in_password else without_password(rest[at:])}'
    return f'{scheme}{rest[:colon]}:***' if _NO_PORT.match(rest) else dsn


def _attachments(name: str, value: Any) -> str:
    location = path(name, value).strip()
    if '://' in location and not _BUCKET.fullmatch(unquote(location)):
        raise InvalidInputError(
            f'{name} must be a folder or s3://BUCKET/PREFIX?endpoint=URL&region=NAME; put its keys '
            'in $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY'
        )
    return location


@dataclass(frozen=True, init=False)
class ArchiveSettings:
    """The fleet's archive."""

    robot: str = setting(
        '',
        validation.word,
        "This robot's name in the archive. Empty means its ROS namespace, or else its host name.",
    )
    archive: str = setting(
        '',
        _dsn,
        "The DSN of the fleet's archive, such as postgresql://robot@server/fleet. Empty means "
        'none. A password in it is hidden, and is better put in ~/.pgpass.',
        secret=True,
    )
    archive_attachments: str = setting(
        '',
        _attachments,
        'Where a new archive keeps attachments: s3://BUCKET/PREFIX?endpoint=URL, or a folder. '
        'The archive remembers it.',
    )
    archive_bandwidth_kb: float | None = setting(
        None,
        partial(validation.number, low=1, high=2**20),
        'The limit on what goes to and comes from the archive, in KiB/s. If unset, the node has '
        f'{NODE_BANDWIDTH_KB:g} and memctl none.',
    )
    archive_pull_period: float = setting(
        60.0,
        not_negative,
        "The time between two pulls of the site's knowledge from the archive, in seconds. 0 turns "
        'pulling off.',
    )


@dataclass(frozen=True, init=False)
class DisplaySettings:
    """The RViz markers."""

    marker_period: float = setting(
        1.0, not_negative, 'The minimum time between two updates of a marker topic, in seconds.'
    )
    marker_episodes: int = setting(
        10_000,
        partial(validation.integer, high=100_000),
        'The maximum number of episodes drawn as markers. The newest are chosen.',
    )
