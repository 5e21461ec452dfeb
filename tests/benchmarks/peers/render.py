"""Renders a list of URLs with Playwright: render.py CHROMIUM TABS FILE."""

import asyncio
import sys
from collections.abc import Iterator
from pathlib import Path

from playwright.async_api import BrowserContext, async_playwright


async def work(context: BrowserContext, urls: Iterator[str]) -> None:
    page = await context.new_page()
    for url in urls:
        await page.goto(url, wait_until="networkidle")
        assert "item 19" in await page.content()


async def main(urls: Iterator[str]) -> None:
    async with async_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*"
        browser = await playwright.chromium.launch(executable_path=sys.argv[1], args=[only_loopback])
        context = await browser.new_context()
        await asyncio.gather(*(work(context, urls) for _ in range(int(sys.argv[2]))))
        await browser.close()


asyncio.run(main(iter(Path(sys.argv[3]).read_text().split())))
