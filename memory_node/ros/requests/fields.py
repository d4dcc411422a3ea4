"""The groups of fields that several requests share."""

from typing import Any

from memory_node import images, validation
from memory_node.errors import InvalidInputError
from memory_node.geometry import Geo, Pose
from memory_node.ros import messages

HALF_NANOSECOND = 5e-10  # What a stamp may lose on the wire; `since=stamp` must still include it.


def content(request: Any) -> dict[str, Any]:
    """Return a request's picture, sound and embedding, each None if it is empty."""
    return {
        'image': bytes(request.image.data) or None,
        'audio': bytes(request.audio) or None,
        'embedding': request.embedding if len(request.embedding) else None,
    }


def set_image(request: Any, image: Any) -> None:
    """Put a picture, if there is one, in a request."""
    if image is not None:
        data, media_type = images.as_file(image)
        request.image.data, request.image.format = messages.octets(data), media_type.split('/')[1]


def place(request: Any, name: str) -> Pose | Geo | str | None:
    """Return the place that a request gives as `name`, `name_geo` or `name_place`."""
    given: dict[str, Pose | Geo | str] = {}
    if getattr(request, f'has_{name}'):
        given[name] = messages.pose_of(getattr(request, name), request.frame, request.map_id)
    if getattr(request, f'has_{name}_geo'):
        given[f'{name}_geo'] = messages.geo_of(getattr(request, f'{name}_geo'))
    if named := getattr(request, f'{name}_place', ''):
        given[f'{name}_place'] = named
    if len(given) > 1:
        raise InvalidInputError(f'give only one of {" and ".join(given)}')
    return next(iter(given.values()), None)


def set_place(request: Any, name: str, where: Pose | Geo | str | None) -> None:
    """Undo `place`."""
    if isinstance(where, str):
        if not where:  # On the wire it would mean anywhere.
            raise InvalidInputError(f'{name} is an empty name')
        setattr(request, f'{name}_place', where)
    elif isinstance(where, Geo):
        setattr(request, f'has_{name}_geo', True)
        setattr(request, f'{name}_geo', messages.geo_message(where))
    elif where is not None:
        pose = messages.pose_message(where)
        setattr(request, f'has_{name}', True)
        setattr(
            request, name, pose if hasattr(getattr(request, name), 'position') else pose.position
        )
        request.frame, request.map_id = where.frame, where.map_id


def set_number(request: Any, name: str, value: Any) -> None:
    """Check a number or a time that may be None, and put it in a request."""
    if value is not None:
        messages.set_optional(request, name, validation.number(name, value))


def names(what: str, value: Any) -> list[str]:
    """Return None, one name or several as a string[] field takes them."""
    return [] if value is None else list(validation.words(what, value))
