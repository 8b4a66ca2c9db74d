"""Which keys a settings file may have at each place, as its model says."""

from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from workbench.core.spelling import did_you_mean
from workbench.core.words import one_line

# The keys and indexes that lead to a value.
Place = tuple[str | int, ...]


def name_of(place: Place) -> str:
    return one_line(".".join(key for key in place if isinstance(key, str)), 200)


def _is_model(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)


def _keys_of(kind: Any) -> dict[str, Any]:
    fields = kind.model_fields.items() if _is_model(kind) else ()
    return {field.alias or name: field.annotation for name, field in fields}


def _within(kind: Any, key: str | int) -> Any:
    """The type of what lies under that key. None for what is not looked into."""
    if get_origin(kind) in (dict, tuple):
        return get_args(kind)[get_origin(kind) is dict]
    return _keys_of(kind).get(str(key))


def unknown_keys(kind: Any, value: object, place: Place = ()) -> Iterator[Place]:
    """In a value that the model has accepted."""
    if kind is None or not isinstance(value, dict | list):
        return
    known = _keys_of(kind)
    also = kind.model_fields if known and kind.model_config.get("validate_by_name") else ()
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if known and key not in known and key not in also:
            yield (*place, key)
        else:
            yield from unknown_keys(_within(kind, key), item, (*place, key))


def meant_key(kind: Any, place: Place) -> str:
    """For an unknown key: the one that was meant, which may belong a level further in."""
    for key in place[:-1]:
        kind = _within(kind, key)
    known, written = _keys_of(kind), str(place[-1])
    deeper = [f"{name}.{written}" for name, inner in known.items() if written in _keys_of(inner)]
    return f" (did you mean {deeper[0]}?)" if deeper else did_you_mean(written, known)
