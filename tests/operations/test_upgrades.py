import json
import os
import re
import subprocess
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from store.database import Database
from store.journal import lock_log
from store.migrate import MIGRATIONS, SCHEMA_VERSION, migrate
from store.schema import metadata
from tests.fixtures.make_format import CURRENT, EXPECTED_FILE, FORMATS, observe
from tests.support.nextbuy import COMMAND, Installation

MANUAL = Path(__file__).parents[2] / "docs" / "upgrades.md"


def test_the_migrations_build_the_declared_schema(database):
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == str(SCHEMA_VERSION)
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_concurrent_starts_migrate_once(installation):
    options = {
        "env": installation.environment(),
        "cwd": installation.folder,
        "stderr": subprocess.PIPE,
        "text": True,
    }
    starts = [subprocess.Popen([*COMMAND, "keys", "list"], **options) for _ in range(4)]
    outputs = [start.communicate()[1] for start in starts]
    assert [start.returncode for start in starts] == [0] * 4, outputs
    assert all("Using the database" in output for output in outputs)
    assert sum("Created a new" in output for output in outputs) == 1


def test_first_connections_at_the_same_instant_all_succeed(tmp_path):
    def start(file):
        database = Database(f"sqlite:///{file}")
        together.wait()
        try:
            return migrate(database)
        finally:
            database.close()

    together = threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        for number in range(5):
            assert sorted(pool.map(start, [tmp_path / f"{number}.db"] * 3)) == [
                0,
                SCHEMA_VERSION,
                SCHEMA_VERSION,
            ]


def test_a_start_on_an_up_to_date_database_waits_for_no_writer(installation):
    installation.run("migrate")
    with installation.database.write() as connection:
        lock_log(connection)
        assert "Created" not in installation.run("keys", "list").stderr


def test_migrating_by_hand(install):
    installation = install(auto_migrate=False)
    assert "Run `nextbuy migrate`" in installation.run("serve", check=False).stderr
    assert "Created" in installation.run("migrate").stderr
    installation.run("keys", "list")


def test_a_newer_schema_is_refused(installation):
    with installation.database.write() as connection:
        connection.execute(sa.text(f"UPDATE alembic_version SET version_num = '{SCHEMA_VERSION + 1}'"))
    for command in ("migrate", "worker"):
        done = installation.run(command, check=False)
        assert done.returncode == 1
        assert "Upgrade Nextbuy" in done.stderr


def test_other_behaviors_are_taken_while_there_are_no_events(embedded):
    embedded.run("migrate")
    assert embedded.run("keys", "list", behaviors="click,order").returncode == 0


def test_other_behaviors_are_refused_until_they_are_adopted(embedded, trained_shop):
    trained_shop.install(embedded)
    new = {"behaviors": "view,cart,share,buy"}
    assert "--change-behaviors" in embedded.run("keys", "list", check=False, **new).stderr
    embedded.run("migrate", "--change-behaviors")
    assert embedded.settings.registry(embedded.database).live() is not None, "the same chain changes nothing"
    embedded.run("migrate", "--change-behaviors", **new)
    with embedded.serve(**new) as server:
        server.client.track("u0", "i1", "share")
        reply = server.client.ok("GET", "/recommend/nobody")
        assert reply["model_version"] is None
        assert {item["reason"] for item in reply["items"]} == {"trending"}
        assert server.client.post(f"/models/{trained_shop.version}/promote").status_code == 409


def test_the_current_formats_have_a_fixture():
    assert CURRENT.exists(), "run `python -m tests.fixtures.make_format`"


@pytest.mark.parametrize("archive", sorted(FORMATS.glob("*.tar.xz")), ids=lambda path: path.name)
def test_every_kept_format_is_read_as_it_was_written(embedded, archive):
    with tarfile.open(archive) as files:
        files.extractall(embedded.settings.data_dir, filter="data")
    expected = json.loads((embedded.settings.data_dir / EXPECTED_FILE).read_text())
    with embedded.serve() as server:
        found = observe(server.client)
        server.client.track("newcomer", "i1")
        assert server.client.history("newcomer") == [("i1", "view")]
    assert found.pop("scores") == pytest.approx(expected.pop("scores"), abs=1e-3)
    assert found == expected
    with embedded.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_backup_and_restore_as_the_manual_says(request, storage, install, trained_shop):
    def follow(script, **settings):
        environment = installation.environment(**settings)
        environment["PATH"] = os.pathsep.join([*programs, environment["PATH"]])
        subprocess.run(["sh", "-ec", script], env=environment, cwd=installation.folder, check=True)

    section = MANUAL.read_text().lower().index(f"### {storage}")
    back_up, restore = re.findall(r"```sh\n(.*?)```", MANUAL.read_text()[section:], re.DOTALL)[:2]
    programs, restored = [str(Path(sys.executable).parent)], {}
    if storage == "postgres":
        postgres = request.getfixturevalue("postgres")
        programs.append(str(postgres.programs))
        restored["database_url"] = postgres.new_database()
    made = install()
    installation = Installation(made.folder, **made.values | {"data_dir": made.folder / "nextbuy-data"})
    with trained_shop.install(installation).serve() as server:
        server.client.track("late", "i1")
        before = observe(server.client)
        follow(back_up)
        server.client.track("late", "i2")
        server.client.recommend("late")
    installation.close()
    if storage == "postgres":
        installation.settings.data_dir.rename(made.folder / "lost")
    follow(restore, **restored)
    with installation.serve(**restored) as server:
        assert observe(server.client) == before
        server.client.track("late", "i3")
        viewed = server.client.ok("GET", "/users/late/recently-viewed")["items"]
        assert [item["item_id"] for item in viewed] == ["i3", "i1"]


def test_a_backup_overwrites_nothing(embedded):
    assert "exists" in embedded.run("backup", embedded.folder, check=False).stderr
