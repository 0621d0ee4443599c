from tools_app.definition import Context


def call(tool, /, **arguments):
    """Validate and run, as a worker does."""
    return tool.run(tool.validate(arguments), Context(user="olga", idempotency_key="key-1"))
