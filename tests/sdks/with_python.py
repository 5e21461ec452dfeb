"""Uses Firecrawl's Python client and LangChain's loader. Takes the API's URL, its key and a site's URL."""

import sys

from firecrawl import Firecrawl
from firecrawl.v2.types import ScrapeOptions
from firecrawl.v2.utils.error_handler import BadRequestError
from langchain_community.document_loaders import FireCrawlLoader

api, key, site = sys.argv[1:]
client = Firecrawl(api_key=key, api_url=api)

page = client.scrape(f"{site}/", formats=["markdown", "links"])
assert page.markdown == "# Home\n\nWarm the pot.", page
assert (page.metadata.title, page.metadata.status_code, page.metadata.source_url) == ("Home", 200, f"{site}/")
assert page.links == [f"{site}/docs/", f"{site}/shop"]

crawl = client.crawl(f"{site}/docs/", scrape_options=ScrapeOptions(formats=["html"]), poll_interval=0.1)
assert (crawl.status, crawl.completed, len(crawl.data)) == ("completed", 4, 4), crawl
assert all("<h1>" in page.html for page in crawl.data)

started = client.start_batch_scrape([f"{site}/shop", f"{site}/closed", f"{site}/down"])
while (batch := client.get_batch_scrape_status(started.id)).status == "scraping":
    pass
assert [page.metadata.title for page in batch.data] == ["/shop"], batch
errors = client.get_batch_scrape_errors(started.id)
assert ([error.url for error in errors.errors], errors.robots_blocked) == (
    [f"{site}/down"],
    [f"{site}/closed"],
)

assert [link.url for link in client.map(f"{site}/", search="green").links] == [f"{site}/docs/green"]

try:
    client.scrape(f"{site}/", proxy="stealth")
    sys.exit("a stealth proxy was not refused")
except BadRequestError as refusal:
    assert "`proxy`" in str(refusal), refusal

for mode, count in [("scrape", 1), ("crawl", 4), ("map", 4)]:
    documents = FireCrawlLoader(f"{site}/docs/", api_key=key, api_url=api, mode=mode).load()
    assert len(documents) == count, (mode, documents)

print("done")
