"""What can go wrong in the service, beside the core's `InputError`. Each message is written for the client."""

from dataclasses import dataclass
from typing import ClassVar

from kernelwright.core.errors import BudgetError, ConvergenceError, InputError


class ServiceError(Exception):
    code: ClassVar[str]


class Malformed(ServiceError):
    code = "malformed"


class Unauthorised(ServiceError):
    code = "unauthorised"


class Forbidden(ServiceError):
    code = "forbidden"


class NotFound(ServiceError):
    code = "not_found"


class TimedOut(ServiceError):
    code = "timed_out"


class Conflict(ServiceError):
    code = "conflict"


class BodyTooLarge(ServiceError):
    code = "body_too_large"


class Busy(ServiceError):
    code = "busy"


class Abandoned(ServiceError):
    code = "abandoned"

    def __init__(self) -> None:
        super().__init__("The client left before its answer, so the work was stopped.")


class Damaged(ServiceError):
    code = "damaged_file"


class Unavailable(ServiceError):
    code = "unavailable"


class CannotStart(Exception):
    """The message is for the operator."""


@dataclass(frozen=True)
class Failure:
    """Why a request or a fit did not succeed."""

    code: str
    detail: str


INTERNAL = Failure("internal", "The service met a fault of its own. Its log has the details.")


def failure_of(error: Exception) -> Failure:
    match error:
        case ServiceError():
            return Failure(error.code, str(error))
        case BudgetError():
            return Failure("over_limit", str(error))
        case ConvergenceError():
            return Failure("not_converged", str(error))
        case InputError():
            return Failure("invalid_input", str(error))
    return INTERNAL
