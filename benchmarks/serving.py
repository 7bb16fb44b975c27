"""Times the routes of one running worker."""

import itertools
import subprocess
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from app.demo.local import HOST, LocalNextbuy, free_port
from benchmarks.cases import GROUPS, HEAVY_EVENTS, HEAVY_USERS, RECOMMEND, Case, Draws, Request, encode
from benchmarks.commands import MEGABYTE
from benchmarks.load import drive
from benchmarks.results import SIZES, START, Cost, Results, Route

COLD_USERS = 20_000
# More than the default cache holds.
FILLING_USERS = 32_000
SWAPS = 6
UNTIL_DONE = 600


class Session:
    """One server, and the load put on it."""

    def __init__(self, shop: LocalNextbuy, port: int, results: Results, seconds: float) -> None:
        self.shop, self.port, self.results, self.seconds = shop, port, results, seconds
        self.draws = Draws(SIZES[results.size])
        self.headers = f"Authorization: Bearer {shop.key}\r\n"

    def sign_in(self, link: str) -> None:
        cookies = httpx.get(link, trust_env=False).cookies
        self.headers += "".join(f"Cookie: {name}={value}\r\n" for name, value in cookies.items())

    def run(self, groups: Collection[str], versions: Sequence[str]) -> None:
        # A server counts a new import for its reports, once. That is not the load to be timed.
        while not self.shop.call(self.port, "GET", "/reports/attribution")["up_to_date"]:
            time.sleep(0.5)
        if "cold" in groups:
            self._time_cold_users()
        drive(self.port, self._lists_of(self.draws.users), UNTIL_DONE)
        if {"hard", "writes"} & {*groups}:
            self._add_heavy_users()
        for group, cases in GROUPS.items():
            if group == "writes" and "swap" in groups:
                self._time_swaps(versions)
            for case in cases if group in groups else ():
                self.results.routes[case.name] = self._time(case)
        if "memory" in groups:
            users = [f"u{number}" for number in range(min(self.draws.size.users, FILLING_USERS))]
            drive(self.port, self._lists_of(users), UNTIL_DONE)

    def _time(self, case: Case) -> Route:
        requests = case.requests(self.draws, self.headers)
        drive(self.port, requests, self.seconds / 10, connections=case.connections)
        peak = drive(self.port, requests, self.seconds, connections=case.connections)
        return Route(
            peak,
            drive(self.port, requests, self.seconds, rate=peak.per_second / 2, connections=case.connections),
        )

    def _time_cold_users(self) -> None:
        """Each user is asked for once, before any cache has met them."""
        size = self.draws.size
        users = [
            f"u{number}"
            for number in self.draws.random.sample(range(size.users), min(size.users, COLD_USERS))
        ]
        peak = drive(self.port, self._lists_of(users[::2]), self.seconds)
        steady = drive(self.port, self._lists_of(users[1::2]), self.seconds, rate=peak.per_second / 2)
        self.results.routes[f"{RECOMMEND}, cold cache"] = Route(peak, steady)

    def _add_heavy_users(self) -> None:
        for user_id, _batch in itertools.product(HEAVY_USERS, range(HEAVY_EVENTS // 1000)):
            self.shop.call(self.port, "POST", "/events", [self.draws.event(user_id) for _ in range(1000)])
        first = drive(self.port, self._lists_of(HEAVY_USERS), UNTIL_DONE, connections=1)
        self.results.routes[f"{RECOMMEND}, 10,000 events, cold cache (one at a time)"] = Route(first, first)

    def _time_swaps(self, versions: Sequence[str]) -> None:
        """Half of peak load, while one model after another goes live."""
        case = GROUPS["shelves"][0]
        rate = (self.results.routes.get(case.name) or self._time(case)).peak.per_second / 2
        with ThreadPoolExecutor(1) as pool:
            requests = case.requests(self.draws, self.headers)
            swapping = pool.submit(self._swap, versions)
            meanwhile = itertools.takewhile(lambda _: not swapping.done(), requests)
            self.results.swap = drive(
                self.port, itertools.chain([next(requests)], meanwhile), UNTIL_DONE, rate=rate
            )
            swapping.result()
        self.results.swaps = SWAPS

    def _swap(self, versions: Sequence[str]) -> None:
        deadline = time.monotonic() + UNTIL_DONE
        for version in itertools.islice(itertools.cycle(versions), SWAPS):
            self.shop.call(self.port, "POST", f"/models/{version}/promote")
            while self.shop.call(self.port, "GET", "/readyz")["model_version"] != version:
                if time.monotonic() > deadline:
                    raise TimeoutError("a promoted model was not loaded")
                time.sleep(0.05)
            time.sleep(self.seconds / 2)

    def _lists_of(self, users: Sequence[str]) -> list[bytes]:
        return [encode(Request("GET", f"/recommend/{user}"), self.headers) for user in users]


@contextmanager
def serving(shop: LocalNextbuy, results: Results) -> Iterator[tuple[int, str]]:
    """One worker's port and address. Notes how soon it was ready, and its memory when the block ends."""
    port = free_port()
    began = time.perf_counter()
    with (
        (shop.folder / "serve.log").open("ab") as log,
        shop.started("serve", "--port", port, stdout=log, stderr=subprocess.STDOUT) as server,
    ):
        shop.wait_until_ready(server, port)
        results.commands[START] = Cost(time.perf_counter() - began, _own_megabytes(server.pid))
        yield port, f"http://{HOST}:{port}"
        results.worker_megabytes = _own_megabytes(server.pid)
    if results.failures:
        print(Path(log.name).read_text()[-3000:], file=sys.stderr)


def _own_megabytes(pid: int) -> float:
    """Resident memory without mapped files, such as the bundle and the libraries, which workers share."""
    memory = psutil.Process(pid).memory_info()
    return float(memory.rss - getattr(memory, "shared", 0)) / MEGABYTE
