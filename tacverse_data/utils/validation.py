"""Runtime validation of public API arguments. Imports only the standard library."""

import inspect
import math
import reprlib
from annotationlib import Format, ForwardRef, type_repr
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import wraps
from numbers import Integral, Real
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin

from tacverse_data.errors import InvalidArgumentError, require


def check_type(name: str, value: object, annotation: Any) -> None:
    """Raise `InvalidArgumentError` unless `value` matches `annotation`.

    Supports classes, unions, `Literal`, homogeneous collections and type aliases. An int matches `float`,
    a bool matches neither `int` nor `float`, and a str does not match `Sequence[str]`.
    """
    if not _matches_type(value, annotation):
        raise InvalidArgumentError(
            f"{name}={reprlib.repr(value)} is invalid: expected {_describe_type(annotation)}."
        )


def check_arguments[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Decorate `function` so that each call applies `check_type` to its annotated arguments."""

    @wraps(function)
    def call_with_checks(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            parameter = signature.parameters[name]
            values = value.values() if parameter.kind is parameter.VAR_KEYWORD else [value]
            for element in value if parameter.kind is parameter.VAR_POSITIONAL else values:
                check_type(name, element, parameter.annotation)
        return function(*args, **kwargs)

    return call_with_checks


def check_fields(instance: object) -> None:
    """Apply `check_type` to each field that the class of `instance` declares, excluding inherited fields."""
    for name, annotation in inspect.get_annotations(type(instance)).items():
        check_type(name, getattr(instance, name), annotation)


def check_range(name: str, value: float | None, minimum: float, maximum: float = math.inf) -> None:
    """Raise `InvalidArgumentError` unless `value` is None, or finite and within the inclusive range."""
    bounds = f"at least {minimum}" if maximum == math.inf else f"between {minimum} and {maximum}"
    require(
        value is None or (math.isfinite(value) and minimum <= value <= maximum),
        f"{name}={value} is out of range: --{name.replace('_', '-')} must be {bounds}.",
        InvalidArgumentError,
    )


def normalize_names(names: str | Sequence[str]) -> tuple[str, ...]:
    """Return the distinct names in order. A string is one name, not a sequence of characters."""
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def _matches_type(value: object, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in (Any, inspect.Parameter.empty) or isinstance(annotation, ForwardRef):
        return True
    if isinstance(annotation, TypeAliasType) or origin is Annotated:
        return _matches_type(value, arguments[0] if arguments else annotation.__value__)
    if origin is Union:
        return any(_matches_type(value, argument) for argument in arguments)
    if origin is Literal:
        return isinstance(value, Hashable) and value in arguments
    if origin in (tuple, list, set, frozenset, Sequence, Collection):
        return (
            isinstance(value, origin)
            and not isinstance(value, str | bytes)
            and all(_matches_type(element, arguments[0]) for element in value)
        )
    if annotation in (int, float):
        return isinstance(value, Integral if annotation is int else Real) and not isinstance(value, bool)
    return value is None if annotation is None else isinstance(value, origin or annotation)


def _describe_type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType) or origin is Annotated:
        return _describe_type(arguments[0] if arguments else annotation.__value__)
    if origin is Union:
        return " or ".join(map(_describe_type, arguments))
    if origin is Literal:
        return f"one of {', '.join(map(repr, arguments))}"
    if origin:
        return f"{origin.__name__}[{', '.join(map(_describe_type, arguments))}]"
    return "None" if annotation is type(None) else getattr(annotation, "__name__", type_repr(annotation))
