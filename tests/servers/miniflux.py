"""Builds and sends requests in the format of Miniflux's webhook."""

import hmac
import json

import httpx


def build_miniflux_entry(
    url, title, content="", category="All", published="2025-05-30T12:00:00.123456789+09:00"
):
    feed = {"id": 1, "title": "A feed", "category": {"id": 1, "title": category}}
    fields = {"id": 7, "user_id": 1, "status": "unread", "tags": ["publisher's tag"], "feed": feed}
    return {**fields, "url": url, "title": title, "content": content, "published_at": published}


def deliver_webhook(server, secret, event_type, query="", **payload):
    body = json.dumps({"event_type": event_type, **payload}).encode()
    signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
    headers = {"X-Miniflux-Signature": signature, "X-Miniflux-Event-Type": event_type}
    url = f"{server.url}/v1/webhooks/miniflux?wait=true&{query}"
    return httpx.post(url, content=body, headers=headers, trust_env=False, timeout=60)
