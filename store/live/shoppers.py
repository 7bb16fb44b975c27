"""Users' state: in this process, else in Redis, else in SQL, and never behind what the user was told."""

from array import array
from collections import OrderedDict
from collections.abc import Callable
from typing import Literal

from engine.events import now
from engine.shop import Shop
from engine.shopper import Shopper
from store.live.batching import Batcher
from store.live.follower import Follower
from store.live.redis_cache import RedisCache
from store.live.threads import Lane, Outage, UnavailableError
from store.reading import History, Logged, Reader
from store.values import user_digest

ENTRY_BYTES = 400
NEWS_BYTES = 400
MAX_NEWS = 256
LISTING_BYTES = 320
WRITE_SLOTS = 1 << 18

Source = Literal["memory", "redis", "sql"]


class _Entry:
    """A shopper who was loaded as of `position`. While they load, `news` collects their events."""

    __slots__ = ("digest", "nbytes", "news", "position", "shopper")

    def __init__(self, digest: str) -> None:
        self.digest = digest
        self.shopper: Shopper | None = None
        self.position = 0
        self.news: tuple[Logged, ...] = ()
        self.nbytes = 0

    def hear(self, logged: Logged) -> None:
        position, event = logged
        if self.shopper is None:
            self.news += (logged,)
        elif position > self.position:
            self.shopper.add(((event.item_id, event.event, event.at),))


class Shoppers:
    """The least recently read shoppers leave first, once they weigh more than `max_bytes`.

    The catalogue takes up to half of that, so that listing items does not make a worker larger.
    """

    def __init__(
        self,
        shop: Shop,
        reader: Reader,
        follower: Follower,
        outage: Outage,
        *,
        max_bytes: int,
        on_lookup: Callable[[Source], None],
    ) -> None:
        self.redis: RedisCache | None = None
        self.nbytes = 0
        self._shop, self._reader, self._follower, self._outage = shop, reader, follower, outage
        self._max_bytes, self._on_lookup = max_bytes, on_lookup
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._last_read: _Entry | None = None
        # A history from Redis is used only if it is no older than the last write to its slot of users.
        self._written = array("q", bytes(8 * WRITE_SLOTS))
        self._reset_position = self._reset_at = 0
        self._lane = Lane("histories", 1, outage)
        self._checks = Batcher(self._catch_up_with)
        self._loads = Batcher(self._load)
        self._saves = Batcher(self._save)
        follower.on_events.append(self._note)
        follower.on_rewrite.append(self._forget)
        follower.on_reset.append(self.reset)

    async def get(self, user_id: str) -> tuple[Shopper, bool]:
        """The shopper, and whether they may be stale or blank because the database is out."""
        digest = user_digest(user_id)
        await self._checks.submit(digest)
        if entry := self._entries.get(digest):
            self._entries.move_to_end(digest)
        else:
            entry = self._entries[digest] = _Entry(digest)
            self._weigh(entry)
        if entry.shopper is not None:
            self._on_lookup("memory")
        elif (history := await self._loads.submit((digest, user_id))) is None:
            return self._shop.shopper(None, []), True
        elif entry.shopper is None:
            entry.shopper = self._shop.shopper(user_id, history.rows, history.cleared_at)
            entry.position, news, entry.news = history.position, entry.news, ()
            for logged in news:
                entry.hear(logged)
        # Ranking leaves vectors on a shopper, so each is weighed when the next is asked for.
        if self._last_read:
            self._weigh(self._last_read)
        self._last_read = entry
        return entry.shopper, self._outage.ongoing

    def reset(self) -> None:
        """Trust nothing that was read before now."""
        self._entries.clear()
        self.nbytes, self._last_read = 0, None
        self._reset_position, self._reset_at = self._follower.position, now()

    async def _catch_up_with(self, digests: list[str]) -> list[str]:
        if not (self.redis and await self.redis.is_current(digests, self._follower.position)):
            await self._follower.catch_up()
        return digests

    async def _load(self, wanted: list[tuple[str, str]]) -> list[History | None]:
        user_ids = dict(wanted)
        found = await self._load_from_redis(list(user_ids))
        if missing := [digest for digest in user_ids if digest not in found]:
            try:
                histories = await self._lane.run(
                    self._reader.histories, [user_ids[digest] for digest in missing]
                )
            except UnavailableError:
                missing, histories = [], []
            for digest, history in zip(missing, histories, strict=True):
                found[digest] = history
                self._on_lookup("sql")
                if self.redis and history.rows:
                    self._saves.submit((digest, history))
        return [found.get(digest) for digest, _ in wanted]

    async def _load_from_redis(self, digests: list[str]) -> dict[str, History]:
        found = {}
        if self.redis:
            # Nor is one from before this worker began: the database may have been restored since.
            for digest, history in zip(
                digests, await self.redis.histories(digests, self._reset_at), strict=True
            ):
                if history and self._is_latest(digest, history):
                    found[digest] = history
                    self._on_lookup("redis")
        return found

    async def _save(self, histories: list[tuple[str, History]]) -> list[None]:
        if self.redis:
            await self.redis.save(pair for pair in histories if self._is_latest(*pair))
        return [None] * len(histories)

    def _is_latest(self, digest: str, history: History) -> bool:
        return history.position >= max(self._reset_position, self._written[_slot(digest)])

    def _note(self, events: list[Logged]) -> None:
        for logged in events:
            digest = user_digest(logged[1].user_id)
            self._written[_slot(digest)] = logged[0]
            if entry := self._entries.get(digest):
                entry.hear(logged)
                self._weigh(entry)
                if len(entry.news) > MAX_NEWS:  # the load failed, or is slower than the next would be
                    self._drop(digest)

    def _forget(self, digest: str) -> None:
        self._written[_slot(digest)] = self._follower.position
        self._drop(digest)

    def _weigh(self, entry: _Entry) -> None:
        if self._entries.get(entry.digest) is entry:
            nbytes = (
                ENTRY_BYTES + NEWS_BYTES * len(entry.news) + (entry.shopper.nbytes if entry.shopper else 0)
            )
            self.nbytes += nbytes - entry.nbytes
            entry.nbytes = nbytes
            self._evict()

    def _evict(self) -> None:
        room = max(self._max_bytes - LISTING_BYTES * self._shop.catalogue.listed, self._max_bytes // 2)
        while self.nbytes > room:
            self._drop(next(iter(self._entries)))

    def _drop(self, digest: str) -> None:
        if entry := self._entries.pop(digest, None):
            self.nbytes -= entry.nbytes


def _slot(digest: str) -> int:
    return int(digest[:8], 16) % WRITE_SLOTS
