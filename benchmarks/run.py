"""One run: a generated shop is imported, trained on and served, on throwaway storage."""

import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from app.console.session import entry_link
from app.demo.local import LocalNextbuy
from app.demo.shop import ShopFiles
from benchmarks.cases import GROUPS
from benchmarks.commands import time_command, time_plain_import
from benchmarks.results import IMPORT, PLAIN_IMPORT, TRAIN, Results
from benchmarks.serving import Session, serving
from engine.manifest import MANIFEST_FILE, Manifest
from store.database import Database
from store.registry import Registry
from tests.support.servers import Postgres, Redis, throwaway

SERVED_CASES = ("start", "cold", *GROUPS, "swap", "memory")
CASES = ("import", "train", "evaluate", "commands", *SERVED_CASES)


class DurablePostgres(Postgres):
    fsync = "on"


def measure(
    results: Results, files: ShopFiles, folder: Path, bundle: Path, cases: Collection[str], seconds: float
) -> None:
    """Fill in the results. A trained model is kept in `bundle`, and used if training is not timed."""
    with _installed(results.storage, folder) as (shop, spare_database):

        def timed(name: str, *arguments: object) -> None:
            print(f"  {name}", file=sys.stderr)
            results.commands[name] = time_command(shop, *name.partition(",")[0].split()[1:], *arguments)

        timed("nextbuy migrate")
        timed("nextbuy import items", files.items)
        timed(IMPORT, files.events)
        if "import" in cases:
            results.commands[PLAIN_IMPORT] = time_plain_import(spare_database, files.events)
            timed("nextbuy import items, unchanged feed", "--full", files.items)
            timed("nextbuy import events, all duplicates", files.events)
        if "evaluate" in cases:
            timed("nextbuy evaluate")
        if not {"train", "commands", *SERVED_CASES} & {*cases}:
            return

        with closing(Database(shop.settings["database_url"])) as database:
            registry = Registry(database, str(Path(shop.settings["data_dir"], "models")), folder / "cache")
            if "train" in cases or not bundle.exists():
                timed(TRAIN)
                shutil.rmtree(bundle, ignore_errors=True)
                shutil.copytree(registry.fetch(registry.lineage()[0].version), bundle)
            versions = [_publish_copy(registry, bundle, folder / name) for name in ("blue", "green")]
            indexes = registry.get(versions[0]).report["index"]
            results.index_recall = {
                f"{name}, {index['kind']}": index["recall"] for name, index in indexes.items()
            }

            if "commands" in cases:
                timed("nextbuy export data", folder / "export")
                timed("nextbuy export recommendations", folder / "export" / "lists.csv")
                for name in ("nextbuy models list", "nextbuy keys list", "nextbuy doctor"):
                    timed(name)
            if {*SERVED_CASES} & {*cases}:
                print("  nextbuy serve", file=sys.stderr)
                with serving(shop, results):
                    pass  # a first start may compile kernels, so the second is the one that counts
                with serving(shop, results) as (port, address):
                    session = Session(shop, port, results, seconds)
                    session.sign_in(entry_link(address, database, shop.key))
                    session.run(cases, versions)


@contextmanager
def _installed(storage: str, folder: Path) -> Iterator[tuple[LocalNextbuy, str]]:
    """An empty installation, and the URL of another empty database like its own."""
    if storage == "sqlite":
        own, spare = (f"sqlite:///{folder / name}" for name in ("nextbuy.db", "spare.db"))
        yield LocalNextbuy(folder, database_url=own), spare
        return
    with throwaway(DurablePostgres) as postgres, throwaway(Redis) as redis:
        yield (
            LocalNextbuy(folder, database_url=postgres.new_database(), redis_url=redis.url),
            postgres.new_database(),
        )


def _publish_copy(registry: Registry, bundle: Path, copy: Path) -> str:
    """Make the model live under the version `copy.name`."""
    shutil.copytree(bundle, copy)
    manifest = Manifest.model_validate_json((copy / MANIFEST_FILE).read_bytes())
    (copy / MANIFEST_FILE).write_text(manifest.model_copy(update={"version": copy.name}).model_dump_json())
    return registry.publish(copy, refusal=None).version
