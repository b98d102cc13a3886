"""Text with the form of an HTCondor IDTOKEN, for tests that reach no pool."""

import base64
import json


def unsigned_token(subject):
    claims = base64.urlsafe_b64encode(json.dumps({"sub": subject}).encode()).decode().rstrip("=")
    return f"header.{claims}.signature"
