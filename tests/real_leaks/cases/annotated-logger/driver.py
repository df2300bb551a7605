"""A billing service logs each invoice through a decorator.

Each call gets a logger with a name of its own, which the logging module keeps for ever.
"""

import logging
import sys

from annotated_logger import AnnotatedLogger

billing_log = AnnotatedLogger(name="billing", log_level=logging.WARNING, config=False)
CUSTOMERS = [{"name": f"Customer {n}", "rate": 10 + n % 40} for n in range(10_000)]


@billing_log.annotate_logs()
def total_invoice(annotated_logger, customer, hours):
    annotated_logger.annotate(customer=customer["name"])
    annotated_logger.info("Totalling an invoice")
    return customer["rate"] * hours


def batch(count):
    for customer in CUSTOMERS[:count]:
        total_invoice(customer=customer, hours=8)


batch(50)
print("ready", flush=True)
for _ in sys.stdin:
    batch(500)
    print("done", flush=True)
