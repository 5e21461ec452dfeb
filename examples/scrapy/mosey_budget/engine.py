"""Keeps Scrapy working on other domains while requests wait. All use of Scrapy's private parts is here.

Scrapy counts a request against CONCURRENT_REQUESTS from the moment it leaves the scheduler, even if it only
waits: for a permit, or behind a request that does, such as the one for robots.txt. So a download slot (by
default, a host) in which a request waits is *held*. Its requests are not counted, and the scheduler keeps the
rest of them, in their order, and on disk if there is a JOBDIR.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.pqueues import DownloaderAwarePriorityQueue, DownloaderInterface
from scrapy.utils.httpobj import urlparse_cached

Download = Callable[[Request], Awaitable[Response]]

# Seconds for which a request that waits is still counted. A permit for a free domain comes sooner.
GRACE = 0.1
# Bounds the memory of the requests that have left the scheduler.
MOST_REQUESTS = 10_000


class Engine:
    def __init__(self, crawler: Crawler) -> None:
        assert crawler.engine._slot is not None
        self.crawler = crawler
        self.run = crawler.engine._slot
        self.downloader = crawler.engine.downloader
        self.limit = self.downloader.total_concurrency or MOST_REQUESTS
        # By download slot, the requests that have waited for longer than GRACE.
        self.waiting: Counter[str] = Counter()
        # The requests that are being downloaded, or are about to be.
        self.open: set[Request] = set()
        self.has_room = asyncio.Event()

    def attach(self, around_download: Callable[[Download, Request], Awaitable[Response]]) -> None:
        for name in ("mqs", "dqs"):
            queue = getattr(self.run.scheduler, name, None)
            if isinstance(queue, DownloaderAwarePriorityQueue):
                queue._downloader_interface = WithoutHeldSlots(self)
        self.downloader.needs_backout = self.is_full  # type: ignore[method-assign]
        handlers = self.downloader.handlers
        download = partial(around_download, handlers.download_request_async)
        handlers.download_request_async = download  # type: ignore[method-assign, assignment]

    def is_closing(self) -> bool:
        """No signal says so: `spider_closed` comes only after every request has ended."""
        return self.run.closing is not None

    def is_held(self, key: str) -> bool:
        slot = self.downloader.slots.get(key)
        return key in self.waiting or (slot is not None and bool(slot.queue))

    def is_full(self) -> bool:
        if len(self.downloader.active) < self.limit:
            return False
        if len(self.downloader.active) >= MOST_REQUESTS:
            return True
        return sum(map(self.is_counted, self.downloader.active)) >= self.limit

    def is_counted(self, request: Request) -> bool:
        if request in self.open:
            return True
        # robots.txt is fetched in the host's slot, whichever slot the request names.
        host = urlparse_cached(request).hostname or ""
        return not (self.is_held(host) or self.is_held(self.downloader.get_slot_key(request)))

    @contextmanager
    def holding_slot(self, request: Request) -> Iterator[None]:
        """Holds the request's slot for as long as the block outlasts GRACE."""
        key = self.downloader.get_slot_key(request)
        holds = False

        def hold() -> None:
            nonlocal holds
            holds = True
            self.waiting[key] += 1
            self.run.nextcall.schedule()

        timer = asyncio.get_running_loop().call_later(GRACE, hold)
        try:
            yield
        finally:
            timer.cancel()
            if holds:
                self.waiting[key] -= 1
                if not self.waiting[key]:
                    del self.waiting[key]
                    self.run.nextcall.schedule()

    @asynccontextmanager
    async def reserving_room(self, request: Request) -> AsyncIterator[None]:
        """Waits for room under CONCURRENT_REQUESTS, and keeps it for GRACE at most."""
        while len(self.open) >= self.limit:
            self.has_room.clear()
            await self.has_room.wait()
        self.open.add(request)
        timer = asyncio.get_running_loop().call_later(GRACE, self.free_room, request)
        try:
            yield
        finally:
            timer.cancel()
            self.free_room(request)

    @contextmanager
    def downloading(self, request: Request) -> Iterator[None]:
        """Takes room even if there is none, since a permit cannot wait."""
        self.open.add(request)
        try:
            yield
        finally:
            self.free_room(request)

    def free_room(self, request: Request) -> None:
        self.open.discard(request)
        self.has_room.set()
        self.run.nextcall.schedule()


class WithoutHeldSlots(DownloaderInterface):
    """Tells the scheduler's queue which slots it may choose from."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.crawler)
        self.engine = engine

    def stats(self, possible_slots: Iterable[str]) -> list[tuple[int, str]]:
        return super().stats(key for key in possible_slots if not self.engine.is_held(key))
