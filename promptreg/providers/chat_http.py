"""JSON requests over aiohttp. The openai SDK's request path takes several times its CPU time, and imports slowly."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
lazy import httpx2

from .. import __version__
from .._utils import try_parse_json

_CONNECT_TIMEOUT_S = 5


class StatusError(Exception):
    """An error response. Every supported API nests its details under `error`."""

    def __init__(self, status_code: int, content: bytes, headers: Mapping[str, str]) -> None:
        text = content.decode(errors="replace").strip()
        body = try_parse_json(text, text)
        self.status_code, self.headers = status_code, headers
        self.body = body.get("error", body) if isinstance(body, dict) else body
        self.param = self.body.get("param") if isinstance(self.body, dict) else None


class JsonClient:
    """Posts to one URL, with no retry and no redirect. It honours the proxy and certificate environment variables."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        parts, proxies = urlsplit(url), getproxies()
        proxy = None if proxy_bypass(parts.netloc) else proxies.get(parts.scheme) or proxies.get("all")
        self._url, self._proxy = url, proxy if not proxy or "://" in proxy else f"http://{proxy}"
        self._ssl = httpx2.create_ssl_context() if parts.scheme == "https" else True
        self._headers = {"content-type": "application/json", "user-agent": f"promptreg/{__version__}", **headers}
        self._session: aiohttp.ClientSession | None = None

    async def post(self, body: Any) -> bytes:
        """Return the response body, or raise StatusError or `aiohttp.ClientError`."""
        self._session = self._session or aiohttp.ClientSession(  # it must be created on the event loop
            connector=aiohttp.TCPConnector(limit=0, ssl=self._ssl),
            headers=self._headers,
            proxy=self._proxy,
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_TIMEOUT_S),
        )
        async with self._session.post(self._url, data=json.dumps(body).encode(), allow_redirects=False) as response:
            content = await response.read()
        if response.status >= 300:
            raise StatusError(response.status, content, response.headers)
        return content

    async def close(self) -> None:
        if self._session:
            await self._session.close()
