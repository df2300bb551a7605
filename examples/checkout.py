"""The leaking service of the guides. Given a number, it takes that many orders and ends."""

import itertools
import sys
import time

PRODUCTS = ("kettle", "lamp", "radio")
QUOTES = {}


class Quote:
    def __init__(self, product):
        self.product = product
        self.terms = f"The terms of sale for a {product}. " * 40


def quote_for(order, product):
    key = f"{product} for order {order}"
    if key not in QUOTES:
        QUOTES[key] = Quote(product)
    return QUOTES[key]


def main(count=None):
    for order in range(int(count)) if count else itertools.count():
        quote_for(order, PRODUCTS[order % len(PRODUCTS)])
        if not count:
            time.sleep(0.001)


if __name__ == "__main__":
    main(*sys.argv[1:])
