"""Runs docs/integration.md: its shell examples in order, then its page in Chromium."""

import json
import os
import re
import subprocess
from pathlib import Path

from tests.support.browser import chromium, storefront
from tests.support.nextbuy import KEY, Installation
from tests.support.processes import wait_until
from tests.support.servers import require_program

GUIDE = Path(__file__).parents[2] / "docs" / "integration.md"
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```$", GUIDE.read_text(), re.DOTALL | re.MULTILINE)


def as_shown(reply, shown):
    """A reply, cut down to the fields that the guide shows."""
    if isinstance(shown, dict):
        return {name: as_shown(reply[name], value) for name, value in shown.items()}
    if isinstance(shown, list):
        return [as_shown(*pair) for pair in zip(reply, shown, strict=True)]
    return shown if shown == "..." and reply else reply


def run_shell_examples(server):
    """Each JSON block is the last reply of the shell block before it."""
    script = "\n".join(
        r"printf '\0'" if kind == "json" else text for kind, text in BLOCKS if kind in ("sh", "json")
    )
    environment = {"PATH": os.environ["PATH"], "URL": server.url, "KEY": KEY}
    done = subprocess.run(
        ["bash", "-ec", script], env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return [json.loads(output.strip().splitlines()[-1]) for output in done.stdout.split("\0")[:-1]]


def test_the_guide_works_as_written(tmp_path):
    require_program("curl")
    with storefront() as site, Installation(tmp_path, cors_origins=site.origin).serve() as server:
        shown = [json.loads(text) for kind, text in BLOCKS if kind == "json"]
        assert len(shown) > 10
        assert as_shown(run_shell_examples(server), shown) == shown

        examples = dict(BLOCKS)
        site.pages["/"] = examples["html"].replace("https://recs.example.com", server.url)
        site.pages["/nextbuy-token"] = json.dumps(server.client.ok("POST", "/tokens", {"user_id": "bo"}))
        with chromium() as browser:
            page = browser.new_page()
            page.goto(site.origin)
            page.get_by_role("link", name="Gas stove").or_(
                page.get_by_role("link", name="Head lamp")
            ).first.click()

            def clicked():
                rows = server.client.ok("GET", "/reports/attribution", by="shelf")["rows"]
                return {row["shelf"]: row["clicked"] for row in rows if row["clicked"]}

            assert wait_until(lambda: page.evaluate("true") and clicked()) == {"product-page": 1}
            page.evaluate(examples["js"])
            page.evaluate("nextbuy.track('cart', 'lamp')")
            assert server.client.history("bo") == [("lamp", "cart")]
