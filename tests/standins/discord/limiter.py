"""Discord's rate limits: a window for each route and channel, and one overall."""

import time


class Limiter:
    def __init__(self):
        self.writes = (10_000, 1.0)  # To one channel, in so many seconds. Discord's is (5, 5.0).
        self.overall = 10_000  # A second. Discord's is 50.
        self.refused = 0
        self.banned_until = 0.0
        self._windows = {}

    def admit(self, method, path, ahead_seconds):
        """The headers to send, and how long to wait if the request is refused."""
        if path.startswith(("/interactions", "/webhooks")):
            return {}, 0
        remaining, reset_after = self._spend("global", self.overall, 1)
        if remaining < 0:
            self.refused += 1
            return {"X-RateLimit-Global": "true", "X-RateLimit-Scope": "global"}, reset_after
        parts = path.split("/")
        bucket = method + "-".join(part for part in parts[:6] if not part.isdigit())
        limit, seconds = self.writes if method != "GET" else (10_000, 1.0)
        remaining, reset_after = self._spend(bucket + "".join(parts[2:3]), limit, seconds)
        headers = {
            "X-RateLimit-Bucket": bucket,
            "X-RateLimit-Limit": str(limit),
            "X-RateLimit-Remaining": str(max(remaining, 0)),
            "X-RateLimit-Reset": f"{time.time() + ahead_seconds + reset_after:.3f}",
            "X-RateLimit-Reset-After": f"{reset_after:.3f}",
        }
        if remaining < 0:
            self.refused += 1
            return headers | {"X-RateLimit-Scope": "user"}, reset_after
        return headers, 0

    def _spend(self, key, limit, seconds):
        now = time.monotonic()
        ends, used = self._windows.get(key, (0, 0))
        if now >= ends:
            ends, used = now + seconds, 0
        self._windows[key] = (ends, used + 1)
        return limit - used - 1, max(ends - now, 0.001)
