"""An importer makes a row model from the header of each uploaded sheet, to check it as a table.

The library caches every `Table[row]` that it has made, and with it the row model.
"""

import csv
import sys
from typing import Generic, TypeVar

import pydantic
import pydantic.generics

Row = TypeVar("Row")

COLUMN_TYPES = {"plot": str, "trees": int, "hectares": float}
SHEETS = [f"plot,trees,hectares\nnorth-{n},{n},2.5\nsouth-{n},40,0.8" for n in range(25_000)]
tree_counts = {}


class Table(pydantic.generics.GenericModel, Generic[Row]):
    rows: list[Row]


def read_sheet(text):
    reader = csv.DictReader(text.splitlines())
    columns = {name: (COLUMN_TYPES[name], ...) for name in reader.fieldnames}
    row_model = pydantic.create_model("SheetRow", **columns)
    return Table[row_model](rows=list(reader))


def import_sheets(count):
    for number, text in enumerate(SHEETS[:count]):
        tree_counts[number] = sum(row.trees for row in read_sheet(text).rows)


import_sheets(20)
print("ready", flush=True)
for _ in sys.stdin:
    import_sheets(130)
    print("done", flush=True)
