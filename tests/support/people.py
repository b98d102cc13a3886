"""A user of a real pool, with a browser's session and a token."""

import requests

PASSWORD = "ice cores 77"


class Person:
    """Invited, and signed in by the link."""

    def __init__(self, pool, name, role="user"):
        self.pool, self.browser = pool, requests.Session()
        self.browser.trust_env = False
        page = self.browser.get(pool.api("POST", "/users", {"username": name, "role": role})[1]["link"])
        self.post(
            page.url.removeprefix(pool.url), data=dict.fromkeys(("new_password1", "new_password2"), PASSWORD)
        )
        self.token = self.post("/api/v1/tokens", json={"name": "script"}).json()["secret"]

    def post(self, path, **options):
        headers = {"X-CSRFToken": self.browser.cookies["csrftoken"]}
        answer = self.browser.post(self.pool.url + path, headers=headers, **options)
        assert answer.ok, answer.text
        return answer
