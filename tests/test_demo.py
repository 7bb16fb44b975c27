"""The generated shop, and the demo as a new user meets it."""

import csv
import json
import re
import socket
import subprocess
from collections import Counter
from pathlib import Path

import httpx
import pytest

from app.demo.shop import ShopSize, write_shop
from engine.events import SECOND
from tests.support.nextbuy import COMMAND
from tests.support.processes import PATIENCE_SECONDS, Daemon, wait_until
from tests.support.servers import require_program

END = 1_700_000_000


class Demo(Daemon):
    def __init__(self, installation):
        super().__init__(installation.folder)
        self.environment = installation.environment()

    def launch(self, **options):
        return subprocess.Popen(
            [*COMMAND, "demo", "--port", str(self.port)], env=self.environment, cwd=self.folder, **options
        )

    def answers(self):
        return True


@pytest.mark.parametrize("size", [ShopSize(2_000, 50, 7), ShopSize(3_001, 400, 10_001)])
def test_a_generated_shop_has_its_size_and_follows_its_seed(tmp_path, size):
    files, same, other = (
        write_shop(tmp_path / str(n), size, seed=seed, end=END * SECOND) for n, seed in enumerate((1, 1, 2))
    )
    assert files.events.read_text() == same.events.read_text() != other.events.read_text()

    events, items = (
        list(csv.DictReader(path.read_text().splitlines())) for path in (files.events, files.items)
    )
    assert (len(events), len(items)) == (size.events, size.items)
    assert {event["item_id"] for event in events} <= {item["item_id"] for item in items}
    assert max(int(event["timestamp"]) for event in events) <= END
    counts = Counter(event["event"] for event in events)
    assert counts["view"] > counts["cart"] > counts["buy"] > 0


def test_the_demos_lines_work_as_pasted_and_it_leaves_nothing_behind(embedded):
    require_program("curl")
    (embedded.folder / ".env").write_text(
        f"NEXTBUY_DATABASE_URL=sqlite:///{embedded.folder}/real.db\nNEXTBUY_BEHAVIORS=like"
    )
    with Demo(embedded) as demo:
        wait_until(lambda: "Every route" in demo.log or not demo.is_running, 5 * PATIENCE_SECONDS)
        lines = [line for line in demo.log.splitlines() if line.startswith("curl ")]
        assert lines, demo.log
        regular, posted, mine, together = (
            json.loads(subprocess.check_output(line, shell=True)) for line in lines
        )
        assert regular["model_version"] and len(regular["items"]) == 3
        assert posted["accepted"] == 1
        assert "Tent" in mine["items"][0]["item"]["title"]
        assert any("Grinder" in entry["item"]["title"] for entry in together["items"])

        with httpx.Client(follow_redirects=True, trust_env=False) as browser:
            page = browser.get(re.search(r"playground: (\S+)", demo.log)[1])
        assert page.status_code == 200 and "playground" in page.url.path

    assert demo.process.returncode == 0
    assert not Path(re.search(r"Generating a shop in (.+?):", demo.log)[1]).exists()
    assert {path.name for path in embedded.folder.iterdir()} == {".env", demo.log_path.name}


def test_a_port_that_is_taken_is_refused_at_once(embedded):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = embedded.run("demo", "--port", taken.getsockname()[1], check=False)
    assert done.returncode == 1 and "--port" in done.stderr


def test_the_shop_loads_only_into_an_empty_database(embedded):
    assert "added 12,000 events" in embedded.run("demo", "--load").stdout
    again = embedded.run("demo", "--load", check=False)
    assert again.returncode == 1 and "already holds" in again.stderr
