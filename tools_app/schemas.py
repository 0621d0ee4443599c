"""Tools whose arguments a JSON Schema describes: making it strict, and validating against it."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from typing import Any

from tools_app.arguments import Fault, read_arguments, refusal, suggest
from tools_app.definition import DefinitionError, Tool
from tools_app.names import ensure_argument_name

COMBINATIONS = ("allOf", "anyOf", "oneOf")
ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "$comment", "$schema"}
HELPER_KEYWORDS = {"$defs", "definitions", "then", "else", "minContains", "maxContains"}
# A limit on a value of another type is ignored.
LIMITS = {
    "string": {"minLength", "maxLength", "pattern"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    "array": {"minItems", "maxItems", "uniqueItems", "items"},
}
# JSON Schema's and OpenAPI's formats that only tell the model what to write.
UNCHECKED_FORMATS = {"date-time", "time", "duration", "hostname", "uri", "uri-reference", "iri"}
UNCHECKED_FORMATS |= {"int32", "int64", "float", "double", "byte", "binary", "password"}


@dataclass(frozen=True, kw_only=True, eq=False)
class SchemaTool(Tool):
    def validate(self, arguments: Any) -> dict[str, Any]:
        arguments = read_arguments(arguments)
        self._fill_defaults(arguments, self.input_schema)
        if not self._validator.is_valid(arguments):
            raise refusal(map(_fault, self._validator.iter_errors(arguments)))
        return arguments

    @cached_property
    def _validator(self) -> Any:
        return _validator(self.input_schema)

    def _fill_defaults(self, value: Any, schema: Any) -> None:
        if not isinstance(schema, Mapping):
            return
        if isinstance(value, list):
            for item in value:
                self._fill_defaults(item, schema.get("items"))
        elif isinstance(value, dict):
            for name, part in schema.get("properties", {}).items():
                if name not in value and self._has_usable_default(part):
                    value[name] = deepcopy(part["default"])
                self._fill_defaults(value.get(name), part)

    def _has_usable_default(self, schema: Any) -> bool:
        # Servers often give an optional string the default null, which it does not accept.
        has_default = isinstance(schema, Mapping) and "default" in schema
        return has_default and self._validator.evolve(schema=schema).is_valid(schema["default"])


def make_strict(schema: Mapping[str, Any]) -> dict[str, Any]:
    """A copy that the Messages API accepts and that refuses unknown keys.

    Raises DefinitionError, because one bad schema would fail every request of an agent.
    """
    strict = {"type": "object", "properties": {}, **deepcopy(dict(schema))}
    _ensure_valid(strict)
    if strict["type"] != "object" or any(word in strict for word in (*COMBINATIONS, "$ref")):
        raise DefinitionError(
            'The root of a schema must be `type = "object"`, without anyOf, oneOf, allOf or $ref.'
        )
    for name in strict["properties"]:
        ensure_argument_name(name)
    _close(strict)
    return strict


def ensure_no_typos(schema: Mapping[str, Any]) -> None:
    """JSON Schema ignores what it does not know, so `maximun` would be no limit at all."""
    validator = _validator(schema)
    keywords = sorted({*validator.VALIDATORS, *ANNOTATIONS, *HELPER_KEYWORDS})
    for part in _parts(schema):
        for key in part:
            if key not in keywords and not key.startswith("x-"):
                raise DefinitionError(f"`{key}` is not a schema keyword. {suggest(key, keywords)}")
        _ensure_limits_apply(part, {*validator.FORMAT_CHECKER.checkers, *UNCHECKED_FORMATS})
        if "default" in part and not validator.evolve(schema=part).is_valid(part["default"]):
            raise DefinitionError(f"The default {part['default']!r} does not fit its own schema.")
        for name in part.get("required", ()):
            if part.get("additionalProperties") is False and name not in part.get("properties", ()):
                hint = suggest(name, part.get("properties", ()))
                raise DefinitionError(f"`{name}` is required but is not in `properties`. {hint}")
    if schema["additionalProperties"] is not False:
        raise DefinitionError("List every argument in `properties`, without additionalProperties.")


def _ensure_limits_apply(part: Mapping[str, Any], formats: set[str]) -> None:
    if "format" in part and part["format"] not in formats:
        hint = suggest(part["format"], sorted(formats))
        raise DefinitionError(f"`{part['format']}` is not a format. {hint}")
    written = part.get("type", list(LIMITS))
    types = [written] if isinstance(written, str) else written
    for kind, limits in LIMITS.items():
        applies = kind in types or (kind == "number" and "integer" in types)
        if not applies and (idle := limits & set(part)):
            raise DefinitionError(
                f"`{min(idle)}` limits only the type {kind}, so it does nothing for {types[0]}."
            )


def _ensure_valid(schema: Mapping[str, Any]) -> None:
    from jsonschema import SchemaError
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        _dialect(schema).check_schema(schema)
        resolver = Registry().resolver_with_root(_resource(schema))
        for part in _parts(schema):
            if "$ref" in part:
                resolver.lookup(part["$ref"])
    except SchemaError as error:
        path, message = _fault(error)
        raise DefinitionError(
            f"The schema is wrong at `{'.'.join(map(str, path))}`: {message}"
        ) from None
    except Unresolvable as error:
        raise DefinitionError(f"The schema does not hold its $ref {error.ref!r}.") from None


def _close(schema: Any) -> None:
    """Refuse unknown keys, except in an object that is put together from several schemas."""
    if not isinstance(schema, dict) or "allOf" in schema:
        return
    branches = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    if "properties" in schema:
        if not branches and "$ref" not in schema:
            schema.setdefault("additionalProperties", False)
        branches = list(schema["properties"].values())
    if not any("allOf" in part for part in _parts(schema)):
        branches += [*schema.get("$defs", {}).values(), *schema.get("definitions", {}).values()]
    for part in [*branches, schema.get("items")]:
        _close(part)


def _parts(schema: Any) -> Iterator[Mapping[str, Any]]:
    resources = [_resource(schema)]
    while resources:
        resource = resources.pop()
        if isinstance(resource.contents, Mapping):
            yield resource.contents
            resources += resource.subresources()


def _resource(schema: Any) -> Any:
    from referencing import Resource
    from referencing.jsonschema import DRAFT202012

    return Resource.from_contents(schema, default_specification=DRAFT202012)


def _validator(schema: Mapping[str, Any]) -> Any:
    from referencing import Registry

    strict = _strict_validator(_dialect(schema))
    # With `$schema` in place, a $ref to the root would switch back to the lenient validator.
    schema = {key: value for key, value in schema.items() if key != "$schema"}
    # An empty registry keeps a $ref from being fetched.
    return strict(schema, registry=Registry(), format_checker=strict.FORMAT_CHECKER)


def _dialect(schema: Mapping[str, Any]) -> Any:
    from jsonschema.validators import Draft202012Validator, validator_for

    return validator_for(schema, default=Draft202012Validator)


@cache
def _strict_validator(dialect: Any) -> Any:
    from jsonschema import ValidationError
    from jsonschema.validators import extend

    def multiple_of(validator: Any, step: float, value: Any, _: Any) -> Iterator[ValidationError]:
        # In binary floating point 19.99 is no multiple of 0.01.
        if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
            yield ValidationError(f"{value!r} is not a multiple of {step}")

    # 1e20 counts as an integer in JSON Schema, but has lost its last digits.
    types = dialect.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int)
    return extend(dialect, {"multipleOf": multiple_of}, type_checker=types)


def _fault(error: Any) -> Fault:
    from jsonschema.exceptions import best_match

    error = best_match(error.context) or error
    message = f"{error.message}."
    if error.validator == "additionalProperties":
        message += f" It takes: {', '.join(error.schema.get('properties', ())) or 'nothing'}."
    return list(error.absolute_path), message
