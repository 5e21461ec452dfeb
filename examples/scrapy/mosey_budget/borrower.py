"""Waits for permits for as long as it takes, and sees each release through."""

import asyncio
import logging
import math
import time
from weakref import WeakValueDictionary

from scrapy import Request
from scrapy.utils.httpobj import urlparse_cached
from tldextract import TLDExtract

from .api import USUAL_WAIT, Api, ApiBusy, DomainBusy, Permit
from .engine import Engine

logger = logging.getLogger(__name__)

# All in seconds. A busy domain is asked about at least this often, since an operator may end its pause.
LONGEST_DOMAIN_WAIT = 10.0
BETWEEN_WARNINGS = 60.0
BETWEEN_LOOKS_AT_ENGINE = 0.25
# How long a spider that has closed stays for its last releases.
LAST_RELEASES = 30.0

# With the public suffix list that comes in the package: nothing is fetched.
split_host = TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)


class SpiderClosing(Exception):
    """The spider closes, and the request has no permit."""


class Borrower:
    def __init__(self, api: Api, engine: Engine, most_calls: int) -> None:
        self.api = api
        self.engine = engine
        self.calls = asyncio.Semaphore(most_calls)
        # By origin and by domain. A lock is first come, first served, and is forgotten with its last user.
        self.turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        # The releases on their way, each with its domain.
        self.releases: dict[asyncio.Task[None], str] = {}
        self.closing = asyncio.create_task(self.watch_engine())
        self.warned_at = -math.inf

    async def take(self, request: Request) -> Permit:
        """Only one call for a domain is in flight, so that a busy one cannot take all of the key's calls.

        The domain's turn is given up between calls, since a pause may be that of one origin alone.
        """
        url = urlparse_cached(request)
        async with self.turn(f"{url.scheme}://{url.netloc}"):
            while True:
                async with self.turn(domain_of(request)), self.calls:
                    answer = await self.ask(request)
                if isinstance(answer, Permit):
                    return answer
                await self.sleep(min(answer.seconds, LONGEST_DOMAIN_WAIT))

    def turn(self, name: str) -> asyncio.Lock:
        return self.turns.setdefault(name, asyncio.Lock())

    async def ask(self, request: Request) -> Permit | DomainBusy:
        """Keeps its place among the calls while the API is busy, so that other domains do not add to them."""
        while True:
            await self.await_releases(domain_of(request))
            async with self.engine.reserving_room(request):
                if self.engine.is_closing():
                    raise SpiderClosing
                answer = await self.api.take(request.url)
            if not isinstance(answer, ApiBusy):
                return answer
            if time.monotonic() - self.warned_at >= BETWEEN_WARNINGS:
                self.warned_at = time.monotonic()
                logger.warning(
                    "Requests wait for mosey: %s. Asking again in %g s", answer.why, answer.seconds
                )
            await self.sleep(answer.seconds)

    async def await_releases(self, domain: str) -> None:
        """One may carry the site's 429, which mosey must hear of before it grants the next permit."""
        for release in [task for task, its_domain in self.releases.items() if its_domain == domain]:
            await asyncio.wait([release, self.closing], return_when=asyncio.FIRST_COMPLETED)

    async def sleep(self, seconds: float) -> None:
        """Ends early if the spider closes."""
        await asyncio.wait([self.closing], timeout=seconds)

    async def watch_engine(self) -> None:
        while not self.engine.is_closing():
            await asyncio.sleep(BETWEEN_LOOKS_AT_ENGINE)

    def release(self, request: Request, permit: Permit, report: dict[str, str]) -> None:
        """In the background, so that the page does not wait for the API."""

        async def insist() -> None:
            while not await self.api.release(permit, report):
                await asyncio.sleep(USUAL_WAIT)

        task = asyncio.create_task(insist())
        self.releases[task] = domain_of(request)
        task.add_done_callback(self.releases.pop)

    async def close(self) -> None:
        self.closing.cancel()
        if self.releases:
            await asyncio.wait(self.releases, timeout=LAST_RELEASES)
        if self.releases:
            logger.warning("mosey did not take back %d permits, which will run out", len(self.releases))
        for release in self.releases:
            release.cancel()
        await self.api.close()


def domain_of(request: Request) -> str:
    """Only groups the calls. Whose budget a request draws on is for mosey to say."""
    host = urlparse_cached(request).hostname or ""
    parts = split_host(host)
    return f"{parts.domain}.{parts.suffix}" if parts.suffix else host
