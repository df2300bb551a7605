"""The way to a holder's contents, as the steps that source code would take."""

from dataclasses import dataclass
from itertools import pairwise

from ddms_server.heap.holders.leads import Lead
from ddms_server.heap.holders.owners import MANY
from ddms_server.heap.holders.words import Link
from ddms_server.heap.languages.python.lines.namespaces import Definition, Namespaces
from ddms_server.heap.objects.interface import Ref
from ddms_server.heap.objects.origins import Origin

# How much it says that a line adds to a step's object, by what that object is to the holder.
FIRST_PILE = 1.0
INNER_PILE = 0.8  # it grows too, within each entry of the first
INNER = 0.6  # an entry of the pile, to which the weight is added
OUTER = 0.4  # it holds the pile, and does not grow itself
MOST_WRAPPERS = 2  # fields between an object and the collection in which it keeps its entries

_TABLES = ("<cache>", "<items>")
_UNWRITTEN = ("__dict__", "__closure__", "__defaults__", "__kwdefaults__", "<thread's own>")


@dataclass(eq=False)
class Step:
    """An object on the way. The one before has it under a `name`, or as an entry.

    If the name is a variable of a function, `local_of` is a place in that function. `key` is an
    entry's, where it is a text; `key_node`, where it is another object. If such objects make a
    linked list, they are `chained_by` an attribute.
    """

    route: int
    node: int
    via: str
    name: str | None = None
    local_of: Definition | None = None
    is_entry: bool = False
    key: str | None = None
    key_node: int | None = None
    chained_by: str | None = None
    weight: float = 0.0


class Trail:
    """The `steps` from a root into a holder. The first of the many objects is at `pile_at`."""

    def __init__(self, lead: Lead, way: list[int], spaces: Namespaces) -> None:
        self._lead, self._spaces = lead, spaces
        self._objects, self._routes = spaces.objects, lead.owners.routes
        self.steps = self._steps_of(way)
        owner = lead.owner if lead.owner in way else lead.owners.owner(way[-1])
        self.owner_at = self._index_of(owner, otherwise=0)
        self.pile_at = self._weigh()
        self._by_route = {step.route: step for step in self.steps}

    @property
    def held_by(self) -> list[Step]:
        """Return the steps that lead to the pile, or to the collections that grow in it."""
        weighed = [at for at, step in enumerate(self.steps) if step.weight]
        return self.steps[: max([self.pile_at - 1, *weighed]) + 1]

    @property
    def piled(self) -> list[Step]:
        return self.steps[self.pile_at :]

    def step_of(self, node: int) -> Step | None:
        """Return the step whose route an object is a member of, if there is one."""
        is_member = self._routes.of_node[node] >= 0
        return self._by_route.get(self._routes.route_of(node)) if is_member else None

    def under(self, key: int) -> Step | None:
        """Return the step that has an object as its key, such as a context variable's value."""
        return next((step for step in self.steps if step.key_node == key), None)

    def after(self, step: Step) -> Step | None:
        return next((after for before, after in pairwise(self.steps) if before is step), None)

    def before(self, step: Step) -> Step | None:
        return next((before for before, after in pairwise(self.steps) if after is step), None)

    def collection_in(self, step: Step) -> Step:
        """Return the step that has an object's entries: the deque of a `Queue`, or else itself."""
        at = self.steps.index(step)
        for inner, following in pairwise(self.steps[at : at + MOST_WRAPPERS + 2]):
            if following.is_entry:
                return inner
        last = self.steps[-1]
        return last if last.weight and len(self.steps) - at <= MOST_WRAPPERS + 1 else step

    def is_chain(self, step: Step) -> bool:
        return self._lead.owners.is_chain(step.route)

    def is_platforms(self, step: Step) -> bool:
        """Return whether a step's name is one that only Python's own library uses."""
        holder = self._lead.owners.link(step.route).holder
        return holder is not None and holder.origin == Origin.PLATFORM

    def _steps_of(self, way: list[int]) -> list[Step]:
        steps: list[Step] = []
        above: Link | None = None
        for route in way:
            link = self._lead.owners.link(route)
            if link.via not in _UNWRITTEN:
                steps.append(self._step(route, link, steps[-1] if steps else None, above))
            above = link
        return steps

    def _step(self, route: int, link: Link, before: Step | None, above: Link | None) -> Step:
        step = Step(route, link.node, link.via)
        if not (before and above):
            return step
        is_variable_of_function = link.holder is not None and link.holder.term.place is not None
        if above.via == "__kwdefaults__":
            step.name, is_variable_of_function = link.via.strip("[]'\""), True
        elif link.via.isidentifier():
            step.name = link.via
        elif not self._is_table_of(before, step):
            step.is_entry = True
            step.key = link.via[2:-2] if link.via.startswith(("['", '["')) else None
            step.key_node = self._key_of(link.node)
        if self.is_chain(step):
            step.chained_by = self._link_of_chain(step)
        if is_variable_of_function:
            step.local_of = self._spaces.definition(before.node)
        return step

    def _link_of_chain(self, step: Step) -> str | None:
        for name, value, *_ in self._objects.fields(step.node):
            if type(value) is Ref and self._routes.of_node[value] == step.route:
                return name if name.isidentifier() else None
        return None

    def _is_table_of(self, owner: Step, step: Step) -> bool:
        """Return whether a step is the collection in which C code keeps an object's entries."""
        is_only_one = self._routes.counts[step.route] <= self._routes.counts[owner.route]
        return step.via in _TABLES and bool(is_only_one) and self._has_entries(step)

    def _key_of(self, node: int) -> int | None:
        """Return the object under which a dict or a context has the node."""
        objects, table = self._objects, int(self._routes.holders[node])
        if not objects.is_object_array(table):
            return None
        ids = objects.elements(table)
        at = int((ids == objects.id_of(node)).argmax())
        if objects.class_name(int(self._routes.holders[table])) == "builtins.hamt_bitmap_node":
            return objects.node_of(int(ids[at + 1])) if at + 1 < len(ids) else None
        is_value = at % 2 and objects.class_name(table) == "builtins.dict[]"
        return objects.node_of(int(ids[at - 1])) if is_value else None

    def _weigh(self) -> int:
        """Give each step its weight, and return where the pile begins."""
        steps = self.steps
        piles = [at for at in range(self.owner_at, len(steps)) if self._multiplies(at)]
        main_at = self._index_of(self._lead.main, otherwise=0)
        pile_at = piles[0] if piles else len(steps)
        if not piles:  # one large text, or a collection of objects that others hold too
            collections = [s for s in steps[self.owner_at :] if self._has_entries(s)]
            pile_at = steps.index(collections[-1]) + 1 if collections else pile_at
        for step in steps[self.owner_at : pile_at]:
            step.weight = OUTER if self._has_entries(step) else 0.0
        if piles and steps[pile_at].name and self.is_chain(steps[pile_at]):
            steps[pile_at].weight = FIRST_PILE  # a linked list is its own collection
        elif pile_at:
            steps[pile_at - 1].weight = FIRST_PILE
        for step in steps[pile_at:-1]:
            if not (step.is_entry and self._objects.class_name(step.node) == "builtins.dict[]"):
                break
            step.weight = INNER
        for at in piles[1:]:
            if at <= main_at:
                steps[at - 1].weight = INNER_PILE if steps[at - 1].is_entry else INNER
        return pile_at

    def _multiplies(self, at: int) -> bool:
        """Return whether a step has many more objects than the one before, or has gained them."""
        lead, route = self._lead, self.steps[at].route
        counts = self._routes.counts if lead.new_members is None else lead.new_members
        before = int(counts[self.steps[at - 1].route]) if at else 1
        is_many = lead.new_members is not None or lead.owners.has_many(route)
        return is_many and int(counts[route]) >= MANY * max(before, 1)

    def _has_entries(self, step: Step) -> bool:
        return self._lead.owners.words.is_collection(step.node)

    def _index_of(self, route: int, *, otherwise: int) -> int:
        return next((at for at, step in enumerate(self.steps) if step.route == route), otherwise)
