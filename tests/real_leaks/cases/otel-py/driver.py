"""A billing run traces each invoice with a provider of its own, and shuts it down afterwards.

Every span processor registers a method to be called after a fork, and that cannot be undone.
"""

import sys
from contextlib import contextmanager

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

LEAKY = sys.argv[1] == "leaky"
ACCOUNTS = [{"holder": f"Household {n}", "units": n % 400, "due": 0} for n in range(14_000)]


class SpanCounter(SpanExporter):
    exported = 0

    def export(self, spans):
        self.exported += len(spans)
        return SpanExportResult.SUCCESS


def new_provider():
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(SpanCounter()))
    return provider


shared_provider = new_provider()


@contextmanager
def traced(step):
    provider = new_provider() if LEAKY else shared_provider
    with provider.get_tracer("billing").start_as_current_span(step) as span:
        yield span
    if provider is not shared_provider:
        provider.shutdown()


def bill(accounts):
    for account in accounts:
        with traced("invoice") as span:
            span.set_attribute("units", account["units"])
            account["due"] = 31 * account["units"]
    shared_provider.force_flush()


bill(ACCOUNTS[:25])
print("ready", flush=True)
for _ in sys.stdin:
    bill(ACCOUNTS[:180])
    print("done", flush=True)
