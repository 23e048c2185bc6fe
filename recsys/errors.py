"""Failures that the user can act on. Each message gives the place, the value and the remedy."""


class FaircdaError(Exception):
    """The command prints the message, without a traceback, and exits with `exit_code`."""

    exit_code = 1


class InputError(FaircdaError, ValueError):
    """A file, frame, flag or setting cannot be used as it is."""

    exit_code = 2


class TrainingError(FaircdaError):
    """A loss diverged."""

    exit_code = 3


class GateError(FaircdaError):
    """A trained release failed the checks that it must pass to go live."""

    exit_code = 4


class ReleaseError(FaircdaError):
    """A release is missing or damaged, or has a format that this version cannot read."""


def check_format(place: object, found: object, newest: int, error: type[FaircdaError]) -> None:
    """Refuse stored data whose format number is not one from 1 to `newest`."""
    if found not in range(1, newest + 1):
        raise error(f"{place}: format {found}, and this version reads up to {newest}. Upgrade faircda.")
