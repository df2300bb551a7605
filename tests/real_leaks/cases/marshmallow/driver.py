"""An API defines a schema class inside the function that serialises an order.

Every one of those classes stays in the library's registry, in a list under one name.
"""

import sys

from marshmallow import Schema, fields

ORDERS = [{"number": n, "buyer": f"Buyer {n}", "paid": n % 2 == 0} for n in range(15_000)]


def serialise(order):
    class OrderSchema(Schema):
        number = fields.Integer()
        buyer = fields.String()
        paid = fields.Boolean()

    return OrderSchema().dump(order).data


def batch(count):
    for order in ORDERS[:count]:
        serialise(order)


batch(30)
print("ready", flush=True)
for _ in sys.stdin:
    batch(200)
    print("done", flush=True)
