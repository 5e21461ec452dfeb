"""Keeps a Scrapy spider inside a mosey fleet's budgets. See docs/scrapy.md.

- `middleware` puts a permit around each download.
- `borrower` waits for permits, and releases them.
- `api` makes one call to mosey, and names its answer.
- `engine` keeps Scrapy working on other domains while requests wait.
"""

from .middleware import MoseyBudget

__all__ = ["MoseyBudget"]
