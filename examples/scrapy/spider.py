"""scrapy runspider spider.py -a url=URL -s MOSEY_API=http://127.0.0.1:7474 -s MOSEY_KEY=KEY"""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from scrapy import Request, Spider
from scrapy.http import Response


class Titles(Spider):
    name = "titles"
    url: str
    custom_settings = {  # noqa: RUF012
        "DOWNLOADER_MIDDLEWARES": {"mosey_budget.MoseyBudget": 1000},
        "ROBOTSTXT_OBEY": True,
        "TELNETCONSOLE_ENABLED": False,
    }

    async def start(self) -> AsyncIterator[Request]:
        yield Request(self.url)

    def parse(self, response: Response, **kwargs: Any) -> Iterator[Request | dict[str, str | None]]:
        yield {"url": response.url, "title": response.css("title::text").get()}
        yield from response.follow_all(response.css("a::attr(href)").getall())
