"""Why an action was refused. Each message is fit to show, on a page or through the API."""


class Refusal(Exception):
    status = 409


class NotAllowed(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    """The subject is not in the state that the request assumed."""


class TooLarge(Refusal):
    status = 413


class Invalid(Refusal):
    status = 422


class TooMany(Refusal):
    status = 429
