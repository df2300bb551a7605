"""A server decodes the App Store's notices of purchases.

The library makes a cattrs converter for each, whose generated source stays in linecache.
"""

import base64
import collections
import json
import sys

from appstoreserverlibrary.models.Environment import Environment
from appstoreserverlibrary.signed_data_verifier import SignedDataVerifier

PRICES = {f"product-{number}": number * 10 for number in range(20_000)}
recent_purchases = collections.deque(maxlen=20)
verifier = SignedDataVerifier([], False, Environment.LOCAL_TESTING, "com.example")


def encode(part):
    return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")


def notice(product):
    body = {"productId": product, "bundleId": "com.example", "environment": "LocalTesting"}
    return ".".join([encode({"alg": "ES256"}), encode(body), encode("unsigned")])


def receive(signed):
    purchase = verifier.verify_and_decode_signed_transaction(signed)
    recent_purchases.append((purchase, PRICES[purchase.productId]))


def batch():
    for number in range(30):
        receive(notice(f"product-{number}"))


def main():
    batch()
    print("ready", flush=True)
    for _ in sys.stdin:
        batch()
        print("done", flush=True)


main()
