"""As much of a browser as the apps' origin needs: cookies by host name, redirects, and `apps.localhost`."""

import socket
from http.cookies import SimpleCookie
from urllib.parse import urljoin, urlsplit

import urllib3
from websockets.sync.client import connect

CSRF_TOKEN = "x" * 32


class Browser:
    def __init__(self, pool, session):
        self.console = pool.url
        self.port = urlsplit(pool.url).port
        self.apps = f"http://apps.localhost:{self.port}"
        self.jars = {"127.0.0.1": {"sessionid": session, "csrftoken": CSRF_TOKEN}, "apps.localhost": {}}
        self._http = urllib3.HTTPConnectionPool("127.0.0.1", self.port, timeout=60, retries=False, maxsize=4)

    def _cookies(self, host):
        return "; ".join(f"{name}={value}" for name, value in self.jars[host].items())

    def send(self, url, method="GET", headers=None, **options):
        """A path alone is on the apps' origin."""
        parts = urlsplit(urljoin(self.apps, url))
        own = {"Host": parts.netloc, "Cookie": self._cookies(parts.hostname)}
        target = parts._replace(scheme="", netloc="").geturl()
        answer = self._http.urlopen(method, target, headers=own | (headers or {}), redirect=False, **options)
        for line in answer.headers.getlist("Set-Cookie"):
            self.jars[parts.hostname] |= {name: it.value for name, it in SimpleCookie(line).items()}
        return answer

    def visit(self, url, stop_at=None):
        """Follow redirects, and return the last address and its answer."""
        while not (stop_at and stop_at in url):
            answer = self.send(url, headers={"Accept": "text/html"})
            onward = answer.headers.get("Location") or answer.headers.get("Refresh", "").partition("url=")[2]
            if not onward:
                return url, answer
            url = urljoin(urljoin(self.apps, url), onward)
        return url, None

    def open(self, label, **options):
        return self.visit(f"{self.console}/jobs/{label}/app/", **options)

    def socket(self, path, origin=None, **options):
        return connect(
            f"ws://apps.localhost:{self.port}{path}",
            sock=socket.create_connection(("127.0.0.1", self.port)),
            origin=origin or self.apps,
            additional_headers={"Cookie": self._cookies("apps.localhost")},
            max_size=None,
            open_timeout=60,
            **options,
        )
