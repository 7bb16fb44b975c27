"""Other users of the machine can read nothing that Nextbuy writes."""

import os


def test_only_the_owner_can_read_what_commands_write(embedded):
    log = embedded.folder / "log.csv"
    log.write_text("user_id,item_id,event\nann,i,view\nann,,view\n")
    usual = os.umask(0o022)
    try:
        embedded.run("import", "events", log, "--skip-bad-rows")
        embedded.run("export", "data", "export")
        embedded.run("backup", "backup")
        with embedded.database.read() as connection:
            connection.exec_driver_sql("SELECT * FROM events").all()
    finally:
        os.umask(usual)
    written = {
        str(path.relative_to(embedded.folder)): path for path in embedded.folder.rglob("*") if path != log
    }
    assert {"data/nextbuy.db-wal", "log.rejects.csv", "export/events.jsonl.gz", "backup/nextbuy.db"} < set(
        written
    )
    for name, path in written.items():
        assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600), name
