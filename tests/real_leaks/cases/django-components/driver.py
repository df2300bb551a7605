"""A site renders a greeting component for each request.

The library caches what the context processors return in a WeakKeyDictionary, by request. One of
them returns the request itself, so each value keeps its own key alive.
"""

import sys
from pathlib import Path

import django
from django.conf import settings
from django.test import RequestFactory
from django_components import Component

MEMBERS = [{"name": f"Member {n}", "loans": n % 7} for n in range(10_000)]
TEMPLATE_ENGINE = {
    "BACKEND": "django.template.backends.django.DjangoTemplates",
    "OPTIONS": {"context_processors": ["django.template.context_processors.request"]},
}

settings.configure(
    BASE_DIR=Path(__file__).resolve().parent,
    ROOT_URLCONF="django_components.urls",
    INSTALLED_APPS=["django_components"],
    TEMPLATES=[TEMPLATE_ENGINE],
    COMPONENTS={"autodiscover": False},
)
django.setup()


class Greeting(Component):
    template = "<p>{{ name }} has {{ loans }} books on loan, says {{ request.path }}.</p>"

    def get_template_data(self, args, kwargs, slots, context):
        return MEMBERS[int(self.request.GET["member"])]


def serve(count):
    browser = RequestFactory()
    for member in range(count):
        request = browser.get("/account", {"member": member})
        Greeting.render_to_response(request=request)


serve(30)
print("ready", flush=True)
for _ in sys.stdin:
    serve(300)
    print("done", flush=True)
