"""Alembic's entry point. `store.migrate` hands it a connection that is inside a transaction."""

from alembic import context

from store.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
