"""A Scrapy downloader middleware that draws on a mosey fleet's budgets. See docs/api.md."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request as ApiRequest
from urllib.request import urlopen

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response


class MoseyBudget:
    """Must stand last, so that each redirect and retry takes a permit of its own."""

    def __init__(self, api: str, key: str, waiting: int) -> None:
        self.api, self.key = api.rstrip("/"), key
        # Apart, so that requests that wait for a slot never hold up the release of one.
        self.takers, self.releasers = ThreadPoolExecutor(waiting), ThreadPoolExecutor(4)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        settings = crawler.settings
        if settings.getfloat("DOWNLOAD_DELAY") or settings.getbool("AUTOTHROTTLE_ENABLED"):
            raise ValueError("a permit must be used at once: turn DOWNLOAD_DELAY and AutoThrottle off")
        if settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN") < settings.getint("CONCURRENT_REQUESTS"):
            raise ValueError("set CONCURRENT_REQUESTS_PER_DOMAIN as high as CONCURRENT_REQUESTS")
        return cls(settings["MOSEY_API"], settings["MOSEY_KEY"], settings.getint("CONCURRENT_REQUESTS"))

    async def process_request(self, request: Request) -> None:
        permit = await asyncio.wrap_future(self.takers.submit(self.take, request.url))
        request.meta["mosey_permit"] = permit["id"]
        request.meta["download_timeout"] = permit["timeout"]

    async def process_response(self, request: Request, response: Response) -> Response:
        retry_after = (response.headers.get("Retry-After") or b"").decode("latin-1")
        await self.release(request, {"status": str(response.status), "retry_after": retry_after})
        return response

    async def process_exception(self, request: Request, exception: Exception) -> None:
        timed_out = "timeout" in type(exception).__name__.lower()
        await self.release(request, {"error": "timeout" if timed_out else "connection"})

    def take(self, url: str) -> Any:
        while True:
            try:
                return json.loads(self.call("POST", "/api/permits", json.dumps({"url": url}).encode()))
            except HTTPError as refusal:
                if "Retry-After" not in refusal.headers:
                    raise IgnoreRequest(json.load(refusal)["detail"]) from None
                time.sleep(int(refusal.headers["Retry-After"]))

    async def release(self, request: Request, report: dict[str, str]) -> None:
        if permit := request.meta.pop("mosey_permit", None):
            path = f"/api/permits/{permit}?{urlencode(report)}"
            await asyncio.wrap_future(self.releasers.submit(self.report, path))

    def report(self, path: str) -> None:
        """Gives up quietly: the page is worth more than the report, and the slot runs out by itself."""
        for pause in (0, 1, 2, 4):
            time.sleep(pause)
            try:
                self.call("DELETE", path)
                return
            except OSError as error:
                if isinstance(error, HTTPError) and "Retry-After" not in error.headers:
                    return

    def call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        headers = {"X-API-Key": self.key, "Content-Type": "application/json"}
        with urlopen(ApiRequest(self.api + path, body, headers, method=method), timeout=30) as reply:
            return bytes(reply.read())
