"""Every table. Moments are microseconds since the Unix epoch, as in `engine.events`."""

from store.schema import access, analytics, catalogue, imports, log, registry
from store.schema.base import metadata

__all__ = ["access", "analytics", "catalogue", "imports", "log", "metadata", "registry"]
