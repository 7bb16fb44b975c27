"""One small generated shop, trained once for a whole test run and copied to whoever needs a model."""

import fcntl
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from app.demo.shop import ShopSize, write_shop
from tests.support.nextbuy import Installation

SIZE = ShopSize(events=12_000, users=500, items=240, days=30)


@dataclass(frozen=True)
class TrainedShop:
    """Users are u0, u1... and items i0, i1..., the lowest being the busiest. Do not write to these paths."""

    events: Path
    items: Path
    bundle: Path
    data_dir: Path

    @property
    def version(self):
        return self.bundle.name

    def install(self, installation):
        """Give an installation that is still empty this shop's items, events and live model."""
        settings = installation.settings
        if settings.database_url is None and settings.model_url is None:
            shutil.copytree(self.data_dir, settings.data_dir, dirs_exist_ok=True)
        else:
            installation.run("import", "items", self.items)
            installation.run("import", "events", self.events)
            self.publish(installation)
        return installation

    def publish(self, installation):
        """Make the model live, without the data."""
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copytree(self.bundle, Path(scratch) / "bundle")
            installation.settings.registry(installation.database).publish(copy, refusal=None)


def train_once(folder):
    """Parallel test processes share `folder`: the first to come trains, and the others wait for it."""
    folder.mkdir(exist_ok=True)
    installation = Installation(folder)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done = folder / "done"
        if not done.exists():
            files = write_shop(folder, SIZE, seed=0)
            installation.run("import", "items", files.items)
            installation.run("import", "events", files.events)
            installation.run("train", "--seed", 0)
            done.write_text(f"{files.events}\n{files.items}")
    events, items = map(Path, done.read_text().splitlines())
    (manifest,) = (folder / "data" / "models").glob("*/manifest.json")
    return TrainedShop(events, items, manifest.parent, folder / "data")
