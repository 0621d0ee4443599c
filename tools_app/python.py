"""Tools that are Python functions: the schema comes from the annotations, through pydantic."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Annotated, Any, Self, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from tools_app.arguments import Fault, read_arguments, refusal, suggest
from tools_app.background import BackgroundLoop
from tools_app.declarations import Options
from tools_app.decorator import OPTIONS_ATTRIBUTE
from tools_app.definition import (
    Context,
    DefinitionError,
    InvalidArguments,
    OutcomeUnknown,
    Preview,
    Tool,
    ToolError,
)
from tools_app.failures import describe, may_have_arrived
from tools_app.names import ensure_argument_name, ensure_tool_name
from tools_app.previews import redact_preview
from tools_app.values import clean, to_json

_loop = BackgroundLoop("async-tools")


def find_functions(module: ModuleType) -> list[Callable[..., Any]]:
    """The functions of a module, imported ones included, that `@tool` has marked."""
    return [
        value
        for value in vars(module).values()
        if inspect.getattr_static(value, OPTIONS_ATTRIBUTE, None) is not None
    ]


@dataclass(frozen=True, kw_only=True, eq=False)
class PythonTool(Tool):
    function: "_Function"

    @classmethod
    def of(cls, marked: Callable[..., Any], *, source: str = "python") -> Self:
        """Raises DefinitionError, or pydantic's ValidationError for a wrong option."""
        options = dict(getattr(marked, OPTIONS_ATTRIBUTE))
        name = options.pop("name", None) or marked.__name__
        preview = options.pop("preview", None)
        ensure_tool_name(name)
        description = inspect.getdoc(marked)
        if not description:
            raise DefinitionError("Add a docstring: it is all that the model knows of the tool.")
        parameters = _Parameters(marked)
        return cls(
            name=name,
            description=description,
            input_schema=parameters.schema,
            source=source,
            function=_Function(marked, parameters),
            previewer=None if preview is None else _PreviewFunction(preview, parameters),
            **Options.model_validate(options).given(),
        )

    def validate(self, arguments: Any) -> dict[str, Any]:
        parameters = self.function.parameters
        given = read_arguments(arguments)
        validated = parameters.normalise(given)
        if faults := list(_distortions(given, validated, ())):
            raise refusal(faults)
        # The function gets these values parsed once more, and must get what an approver saw.
        if validated != given and parameters.normalise(validated) != validated:
            raise InvalidArguments("This tool changes its arguments each time it validates them.")
        return validated

    def run(self, arguments: Mapping[str, Any], context: Context) -> Any:
        try:
            result = self.function.call(arguments, context, self.timeout_seconds)
            # A generator has done nothing yet, and what it raises belongs to the call.
            return list(result) if inspect.isgenerator(result) else result
        except (ToolError, OutcomeUnknown):
            raise
        except SystemExit as error:
            raise ToolError(f"The tool called exit({error.code!r}).") from error
        except Exception as error:
            if may_have_arrived(error):
                raise OutcomeUnknown(describe(error)) from error
            raise

    def definition(self) -> dict[str, Any]:
        return super().definition() | {"function": self.function.definition()}


class _Parameters:
    """A function's parameters as a pydantic model, without the one that takes the context."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if inspect.isasyncgenfunction(function):
            raise DefinitionError("Return the result: a tool cannot be an async generator.")
        hints = _hints(function)
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise DefinitionError(f"Replace `{parameter}`: arguments are passed by name.")
            if name not in hints:
                raise DefinitionError(f"Annotate `{name}` with its type, as in `{name}: str`.")
            if not _is_context(hints[name]):
                ensure_argument_name(name)
                default = ... if parameter.default is parameter.empty else parameter.default
                # The prefix lets a parameter be called `schema`, `json` or `_id`.
                fields[f"p_{name}"] = (Annotated[hints[name], Field(alias=name)], default)
        self.names = [name.removeprefix("p_") for name in fields]
        config = ConfigDict(extra="forbid", allow_inf_nan=False, ser_json_inf_nan="constants")
        try:
            self.model: type[BaseModel] = create_model("Arguments", __config__=config, **fields)
            self.schema = clean(self.model.model_json_schema(schema_generator=_SchemaWriter))
        except PydanticUserError as error:
            reason = error.message.split(". ")[0]
            raise DefinitionError(
                f"A parameter has a type that JSON cannot hold. {reason}."
            ) from None
        self.schema.pop("title")

    def normalise(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        parsed = self._parse(arguments)
        values = parsed.model_dump(mode="json", by_alias=True, round_trip=True, warnings=False)
        return read_arguments(values)

    def to_python(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        parsed = self._parse(arguments)
        return {name: getattr(parsed, f"p_{name}") for name in self.names}

    def _parse(self, arguments: Mapping[str, Any]) -> BaseModel:
        known = self.schema["properties"]
        if unknown := [name for name in arguments if name not in known]:
            raise refusal(([name], f"No such argument. {suggest(name, known)}") for name in unknown)
        try:
            return self.model.model_validate_json(
                json.dumps(arguments), strict=True, extra="forbid"
            )
        except ValidationError as error:
            raise refusal(map(_fault, error.errors())) from None


class _SchemaWriter(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        written = super().generate_inner(schema)
        if schema.get("type") in ("set", "frozenset"):
            raise DefinitionError("Use a list in place of a set, whose order differs by process.")
        if written.get("writeOnly"):
            raise DefinitionError("An approver must see every argument. Use `str` and `sensitive`.")
        if "properties" in written:
            written["additionalProperties"] = False
        return written


class _Function:
    def __init__(self, function: Callable[..., Any], parameters: _Parameters) -> None:
        self.function = function
        self.parameters = parameters
        hints = _hints(function)
        self.takes = list(inspect.signature(function).parameters)
        self.contexts = [name for name in self.takes if _is_context(hints.get(name))]

    def call(self, arguments: Mapping[str, Any], context: Context, timeout_seconds: float) -> Any:
        values = self.parameters.to_python(arguments) | dict.fromkeys(self.contexts, context)
        result = self.function(**{name: values[name] for name in self.takes})
        if inspect.isawaitable(result):
            return _loop.submit(_within(timeout_seconds, result)).result()
        return result

    def definition(self) -> str:
        return f"{self.function.__module__}.{self.function.__qualname__}"


class _PreviewFunction(_Function):
    TIMEOUT_SECONDS = 30

    def __init__(self, function: Callable[..., Any], parameters: _Parameters) -> None:
        if not inspect.isfunction(function):
            raise DefinitionError("`preview` takes a function that returns a Preview.")
        super().__init__(function, parameters)
        for name in self.takes:
            if name not in parameters.names + self.contexts:
                hint = suggest(name, parameters.names)
                raise DefinitionError(f"The preview takes `{name}` and the tool does not. {hint}")

    def __call__(self, arguments: Mapping[str, Any], context: Context) -> Preview:
        preview = self.call(arguments, context, self.TIMEOUT_SECONDS)
        if isinstance(preview, str):
            preview = Preview(preview)
        if not isinstance(preview, Preview):
            raise ToolError(f"The preview returned {type(preview).__name__}, not a Preview.")
        return redact_preview(preview)


async def _within(seconds: float, work: Awaitable[Any]) -> Any:
    async with asyncio.timeout(seconds):
        return await work


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return get_type_hints(function, include_extras=True)
    except NameError as error:
        raise DefinitionError(f"An annotation cannot be read: {error}.") from None


def _is_context(hint: Any) -> bool:
    return hint in (Context, Context | None)


def _distortions(given: Any, validated: Any, path: tuple[str | int, ...]) -> Iterator[Fault]:
    """Even in strict mode, pydantic takes true for a literal 1 and rounds an integer to a float."""
    if isinstance(given, dict) and isinstance(validated, dict):
        for key in given.keys() & validated.keys():
            yield from _distortions(given[key], validated[key], (*path, key))
    elif isinstance(given, list) and isinstance(validated, list):
        for index, pair in enumerate(zip(given, validated, strict=False)):
            yield from _distortions(*pair, (*path, index))
    elif given == validated and (type(given) is bool) != (type(validated) is bool):
        yield path, f"Write {to_json(validated)}, not {to_json(given)}."
    elif type(given) is int and type(validated) is float and given != validated == float(given):
        yield path, "It has more digits than this argument can hold."


def _fault(error: Any) -> Fault:
    got = "" if error["type"] == "missing" else f", not {to_json(error['input'])[:80]}"
    if error["type"] == "extra_forbidden":
        return error["loc"], "No such field."
    return error["loc"], f"{error['msg']}{got}."
