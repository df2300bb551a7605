"""Variables that are filled from elsewhere, under other names."""

ORDERS = []
INVOICES = {}


def forget(number):
    INVOICES.pop(number, None)  # removes: renamed
