"""Finds the keys of a settings file that its pydantic model does not know, and guesses what was meant."""

from collections.abc import Iterator
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel

from workbench.util.text import did_you_mean

# The keys and indexes that lead to a value.
KeyPath = tuple[str | int, ...]


def find_unknown_keys(annotation: Any, value: object, key_path: KeyPath = ()) -> Iterator[KeyPath]:
    """Yields the path of each unknown key in a value that has passed validation as `annotation`."""
    if annotation is None or not isinstance(value, dict | list):
        return
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    known_keys = set(_field_types(annotation))
    if known_keys and annotation.model_config.get("validate_by_name"):
        known_keys.update(annotation.model_fields)
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in children:
        if known_keys and key not in known_keys:
            yield (*key_path, key)
        else:
            yield from find_unknown_keys(_child_type(annotation, key), child, (*key_path, key))


def unknown_key_hint(model: type[BaseModel], key_path: KeyPath) -> str:
    """Returns a "did you mean" hint for an unknown key. The key may belong one level further in."""
    parent: Any = model
    for key in key_path[:-1]:
        parent = _child_type(parent, key)
    fields = _field_types(parent)
    unknown_key = str(key_path[-1])
    for name, annotation in fields.items():
        if unknown_key in _field_types(annotation):
            return f" (did you mean {name}.{unknown_key}?)"
    if unknown_key.startswith("enable"):  # The nearest key would be its opposite.
        return ""
    return did_you_mean(unknown_key, fields)


def _field_types(annotation: Any) -> dict[str, Any]:
    """Returns the types of a model's fields by their JSON keys. Other types have no fields."""
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    is_class = get_origin(annotation) is None and isinstance(annotation, type)
    if not is_class or not issubclass(annotation, BaseModel):
        return {}
    return {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}


def _child_type(annotation: Any, key: str | int) -> Any:
    """Returns the type of the value under a key, or None if that value is not checked."""
    if get_origin(annotation) is dict:
        return get_args(annotation)[1]
    if get_origin(annotation) is tuple:
        return get_args(annotation)[0]
    return _field_types(annotation).get(str(key))
