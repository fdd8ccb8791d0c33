from tests.preparing import prepare  # noqa: F401
