"""The downloader middleware."""

import asyncio
import logging
from typing import Self
from urllib.parse import urlsplit
from weakref import WeakSet

from scrapy import Request, exceptions, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.httpobj import urlparse_cached

from .api import Api, KeyRefused, Permit, UrlRefused
from .borrower import Borrower, SpiderClosing
from .engine import Download, Engine

logger = logging.getLogger(__name__)

# What the tier `pro` allows, the smallest that has permits.
USUAL_CONCURRENCY = 20
CONNECTION_ERRORS = (
    exceptions.CannotResolveHostError,
    exceptions.DownloadConnectionRefusedError,
    exceptions.DownloadFailedError,
    exceptions.ResponseDataLossError,
    OSError,
)


class MoseyBudget:
    """Takes a permit for each download, so each redirect and retry has its own.

    `process_request` is too early for that: Scrapy's own slots and delays come after it, and a permit must be
    used at once. So the middleware puts itself around the download handlers.
    """

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.url: str = crawler.settings.get("MOSEY_API") or ""
        self.key: str = (crawler.settings.get("MOSEY_KEY") or "").strip()
        self.most_calls = crawler.settings.getint("MOSEY_CONCURRENCY", USUAL_CONCURRENCY)
        if not self.url.startswith(("http://", "https://")):
            raise ValueError("set MOSEY_API to the URL of mosey's API, such as http://127.0.0.1:7474")
        if not self.key:
            raise ValueError("set MOSEY_KEY to a key from `mosey key create`, of a tier that has permits")
        if self.most_calls < 1:
            raise ValueError("set MOSEY_CONCURRENCY to 1 or more")
        if not is_asyncio_available():
            raise ValueError("mosey_budget needs asyncio: leave TWISTED_REACTOR at its default")

        self.borrower: Borrower | None = None
        self.shutdown: asyncio.Task[None] | None = None
        self.handed_back: WeakSet[Request] = WeakSet()
        self.refused_hosts: set[str] = set()
        self.hosts_without_robots_txt: set[str] = set()
        crawler.signals.connect(self.request_scheduled, signals.request_scheduled)
        crawler.signals.connect(self.spider_closed, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        # Not on `spider_opened`, where Scrapy would log an error and go on to crawl without permits.
        if self.borrower is None:
            engine = Engine(self.crawler)
            engine.attach(self.download)
            self.borrower = Borrower(Api(self.url, self.key), engine, self.most_calls)

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        """Hands a request that still waits back to the scheduler, which saves it if there is a JOBDIR."""
        if not isinstance(exception, SpiderClosing):
            return None
        if request in self.handed_back:
            # It has come straight back, so it is one that bypasses the scheduler, as robots.txt does.
            raise IgnoreRequest("the spider is closing")
        copy = request.replace(dont_filter=True)
        self.handed_back.add(copy)
        return copy

    def request_scheduled(self, request: Request) -> None:
        """A redirect inherits its source's slot, and would hold that up while it waits for another domain."""
        sources = request.meta.get("redirect_urls")
        if sources and request.meta.get("download_slot") == urlsplit(sources[-1]).hostname:
            request.meta.pop("download_slot", None)

    async def spider_closed(self) -> None:
        if self.borrower is not None:
            await self.borrower.close()

    async def download(self, send: Download, request: Request) -> Response:
        if urlparse_cached(request).scheme not in ("http", "https"):
            return await send(request)
        assert self.borrower is not None
        permit = await self.take_permit(self.borrower, request)
        report: dict[str, str] = {}
        try:
            own_timeout = request.meta.get("download_timeout") or permit.timeout
            request.meta["download_timeout"] = min(own_timeout, permit.timeout)
            with self.borrower.engine.downloading(request):
                response = await send(request)
            report = report_of(response)
            return response
        except exceptions.DownloadTimeoutError:
            report = {"error": "timeout"}
            raise
        except CONNECTION_ERRORS:
            report = {"error": "connection"}
            raise
        finally:
            self.borrower.release(request, permit, report)

    async def take_permit(self, borrower: Borrower, request: Request) -> Permit:
        url = urlparse_cached(request)
        try:
            if url.netloc in self.hosts_without_robots_txt:
                raise UrlRefused("its robots.txt was blocked")
            with borrower.engine.holding_slot(request):
                return await borrower.take(request)
        except UrlRefused as refusal:
            if url.path == "/robots.txt":
                # Scrapy never asks for it again, and would obey no rules if the block were lifted.
                self.hosts_without_robots_txt.add(url.netloc)
            if url.netloc not in self.refused_hosts:
                self.refused_hosts.add(url.netloc)
                logger.warning("mosey refuses requests for %s: %s", url.hostname, refusal)
            self.crawler.stats.inc_value("mosey/refused")
            raise IgnoreRequest(f"mosey refuses it: {refusal}") from None
        except KeyRefused as refusal:
            if self.shutdown is None:
                logger.error("mosey gives no permits: %s. Check MOSEY_API and MOSEY_KEY", refusal)
                closing = self.crawler.engine.close_spider_async(reason="mosey_refused")
                self.shutdown = asyncio.create_task(closing)
            raise SpiderClosing from None


def report_of(response: Response) -> dict[str, str]:
    """Only what the API accepts: a release that it refuses leaves the permit held."""
    if not 100 <= response.status <= 999:
        return {}
    report = {"status": str(response.status)}
    if retry_after := response.headers.get("Retry-After"):
        report["retry_after"] = retry_after[:100].decode("latin-1")
    return report
