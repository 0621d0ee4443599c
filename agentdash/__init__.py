"""Give Claude real tools without giving up control."""

from importlib import import_module

__all__ = ["Context", "FieldChange", "OutcomeUnknown", "Preview", "ToolError", "tool"]

TYPE_CHECKING = False  # Importing typing would cost every command a few milliseconds.
if TYPE_CHECKING:
    from tools_app.decorator import tool
    from tools_app.definition import Context, FieldChange, OutcomeUnknown, Preview, ToolError
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'agentdash' has no attribute {name!r}")
        module = "tools_app.decorator" if name == "tool" else "tools_app.definition"
        return getattr(import_module(module), name)
