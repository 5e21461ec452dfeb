"""mosey's two routes for permits. Each method makes one call."""

import json
from dataclasses import dataclass

import aiohttp

# mosey holds a call for up to 10 s while it waits for the domain's budget.
CALL_TIMEOUT = aiohttp.ClientTimeout(total=30, connect=5)
# Seconds between calls when the API does not say.
USUAL_WAIT = 1.0


@dataclass(frozen=True)
class Permit:
    id: str
    # Seconds in which the request must end.
    timeout: float


@dataclass(frozen=True)
class DomainBusy:
    seconds: float


@dataclass(frozen=True)
class ApiBusy:
    """The API is away, or the key is at one of its own limits. No other domain would fare better."""

    seconds: float
    why: str


class UrlRefused(Exception):
    """The domain is blocked, or the URL is not valid."""


class KeyRefused(Exception):
    """This key gets no permit for any URL from this address."""


class Api:
    def __init__(self, url: str, key: str) -> None:
        self.url = url.rstrip("/")
        # No limit on connections, so that calls that wait for a slot never hold up the release of one.
        connector = aiohttp.TCPConnector(limit=0)
        self.session = aiohttp.ClientSession(
            connector=connector, headers={"X-API-Key": key}, timeout=CALL_TIMEOUT
        )

    async def take(self, url: str) -> Permit | DomainBusy | ApiBusy:
        try:
            call = self.session.post(f"{self.url}/api/permits", json={"url": url}, allow_redirects=False)
            async with call as reply:
                document = parse(await reply.read())
        except (aiohttp.ClientError, TimeoutError) as error:
            return ApiBusy(USUAL_WAIT, f"{self.url} does not answer: {str(error) or 'timed out'}")

        why = str(document.get("detail", f"{self.url} answers {reply.status}"))
        match reply.status, document:
            case 201, {"id": str(permit), "timeout": int(timeout) | float(timeout)}:
                return Permit(permit, timeout)
            case 429, {"error": "domain_busy"}:
                return DomainBusy(retry_after(reply))
            case _, {"error": "domain_blocked" | "invalid_request" | "body_too_large"}:
                raise UrlRefused(why)
            case status, _ if is_transient(status):
                return ApiBusy(retry_after(reply), why)
            case _:
                raise KeyRefused(why)

    async def release(self, permit: Permit, report: dict[str, str]) -> bool:
        """False if it must be sent again."""
        try:
            url = f"{self.url}/api/permits/{permit.id}"
            async with self.session.delete(url, params=report, allow_redirects=False) as reply:
                return not is_transient(reply.status)
        except (aiohttp.ClientError, TimeoutError):
            return False

    async def close(self) -> None:
        await self.session.close()


def parse(body: bytes) -> dict[str, object]:
    """Empty for what is not mosey's, such as the error page of a proxy in front of it."""
    try:
        document = json.loads(body)
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


def retry_after(reply: aiohttp.ClientResponse) -> float:
    seconds = reply.headers.get("Retry-After", "")
    return max(float(seconds), USUAL_WAIT) if seconds.isdecimal() else USUAL_WAIT
