"""The fixtures that several files share."""

from tests.python.built_plugins import plugins

__all__ = ["plugins"]
