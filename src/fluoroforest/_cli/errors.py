"""How an error is put to the user."""

_BAD_INPUT = (ValueError, TypeError, OSError, ImportError)


def explained(error: BaseException) -> str:
    """Its own message if the input is at fault; else its kind too, and how to see more."""
    return str(error) if isinstance(error, _BAD_INPUT) else f"{error!r}. Add --traceback to see where."
