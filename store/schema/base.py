"""The metadata and column types that all tables share."""

import sqlalchemy as sa

metadata = sa.MetaData(naming_convention={"ix": "ix_%(table_name)s_%(column_0_N_name)s"})

# Ids are opaque, so Postgres may compare their bytes, which is faster than any locale.
Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
# Only INTEGER makes a primary key SQLite's row id.
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
