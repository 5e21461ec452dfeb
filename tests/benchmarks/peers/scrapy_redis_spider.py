"""One of the processes of a scrapy-redis crawl. Its seeds are in the Redis list `manual:start_urls`."""

from collections.abc import Iterator

from scrapy import Request
from scrapy.http import Response
from scrapy_redis.spiders import RedisSpider


class Manual(RedisSpider):
    name = "manual"
    custom_settings = {  # noqa: RUF012
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "SCHEDULER_PERSIST": True,
        "MAX_IDLE_TIME_BEFORE_CLOSE": 1,
        "CONCURRENT_REQUESTS": 100,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 5,
        "ROBOTSTXT_OBEY": True,
        "TELNETCONSOLE_ENABLED": False,
        "LOG_LEVEL": "WARNING",
    }

    def parse(self, response: Response) -> Iterator[Request]:
        links = {href.partition("#")[0] for href in response.css("a::attr(href)").getall()}
        yield from response.follow_all(link for link in links if link.endswith(".html") and ":" not in link)
