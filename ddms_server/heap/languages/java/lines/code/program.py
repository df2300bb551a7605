"""The code of a JVM's loaded classes: who uses a field, and who calls a method."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from ddms_server.heap.languages.java import origins
from ddms_server.heap.languages.java.class_names import simple_member
from ddms_server.heap.languages.java.lines.code.class_path import ClassPath
from ddms_server.heap.languages.java.lines.code.mentions import Mentions, as_constant
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.origins import Origin
from protocol.errors import ProtocolError
from protocol.java_code.classes import PRIVATE, PROTECTED, PUBLIC, STATIC, Member, Method
from protocol.java_code.flow import Flow, Step, flow_of

MOST_SEARCHED = 60  # classes are parsed for one name; what more mention is too common to tell much
MOST_OWN_SEARCHED = 300  # of the program's own, where the line is likelier to be
MOST_RELATIVES = 40  # classes through which one method may be called
MOST_READ = 4000  # classes, which are unpacked and indexed in a quarter of a second
MOST_VENDORS_IN_JAR = 8  # one with more is a whole application's
VENDOR_WORDS = 2  # of a package, as in `com.acme`

CONSTRUCTOR, INITIALIZER = "<init>", "<clinit>"

# The JDK's interfaces through which a program uses a driver, a parser or an engine.
_SERVICE_APIS = ("java.sql.", "javax.", "org.xml.sax.", "org.w3c.dom.")


class Site(NamedTuple):
    """A step of a method."""

    method: Method
    step: Step

    @property
    def class_name(self) -> str:
        return self.method.file.name

    @property
    def line(self) -> int | None:
        return self.method.body.line_at(self.step.offset)

    @property
    def callee(self) -> str:
        """The short name of the method that the step calls."""
        return simple_member(f"{self.step.member.owner}.{self.step.member.name}")

    @property
    def is_on_this(self) -> bool:
        """Whether the step's receiver is that of its method."""
        return self.step.has_receiver and not self.method.is_static and self.step.inputs[0] == {~0}


class FieldName(NamedTuple):
    declarer: str
    name: str


class Program:
    def __init__(self, objects: JavaObjects, class_path: ClassPath) -> None:
        self.class_path, self._objects = class_path, objects
        self._flows: dict[Method, Flow] = {}
        self._ancestors: dict[str, list[str]] = {}
        self._callers: dict[Method, list[Site]] = {}
        self._mentions: Mentions | None = None
        self._indexed = frozenset[str]()

    def is_own(self, class_name: str) -> bool:
        """Return whether a class is the program's own, and no library's."""
        return class_name in self._own

    def flow(self, method: Method) -> Flow:
        """Return what a method does; nothing, if it is damaged."""
        if method not in self._flows:
            try:
                self._flows[method] = flow_of(method)
            except ProtocolError as error:
                self.class_path.files.note(f"Part of {method.file.name} gives no lines: {error}.")
                self._flows[method] = Flow()
        return self._flows[method]

    def sites_in(self, method: Method) -> Iterator[Site]:
        return (Site(method, step) for step in self.flow(method).steps.values())

    def superclasses(self, name: str) -> list[str]:
        """Return a class and its superclasses, as the heap has them."""
        classes = self._objects.classes
        kinds = (kind for first in classes.named(name)[:1] for kind in classes.lineage(first))
        return [classes.names[kind] for kind in kinds] or [name]

    def ancestors(self, name: str) -> list[str]:
        """Return a class, its superclasses, and the interfaces that their class files name."""
        if name not in self._ancestors:
            found = self._ancestors[name] = self.superclasses(name)
            files = filter(None, map(self.class_path.class_file, list(found)))
            interfaces = [each for file in files for each in file.interfaces]
            found += [above for each in interfaces for above in self.ancestors(each)]
            found[:] = dict.fromkeys(found)
        return self._ancestors[name]

    def method(self, called: Member, *, on: str | None = None) -> Method | None:
        """Return the method that a call reaches, `on` an object of a class if that is known."""
        files = filter(None, map(self.class_path.class_file, self.ancestors(on or called.owner)))
        return next(filter(None, (file.method(called.name, called.type) for file in files)), None)

    def accesses(self, field: FieldName) -> list[Site]:
        """Return the steps that get or put a field."""
        file = self.class_path.class_file(field.declarer)
        if not file or field.name not in file.field_flags:
            return []
        owners = self._with_subclasses(field.declarer)
        searched = self._that_can_see(field, flags=file.field_flags[field.name], owners=owners)
        return [
            site
            for site in self._sites_naming(field.name, searched)
            if site.step.action in ("get", "put") and site.step.member.owner in owners
        ]

    def callers(self, method: Method) -> list[Site]:
        """Return the calls that may reach a method, except through types such as `Runnable`."""
        if method not in self._callers:
            self._callers[method] = self._find_callers(method)
        return self._callers[method]

    def calls(self, owners: Iterable[str], name: str, *, only_own: bool = False) -> list[Site]:
        """Return the calls of any method of this name in these classes, or in their subclasses."""
        family = [each for owner in owners for each in self._with_subclasses(owner)]
        if only_own:
            searched = self._mentioning(name, self._own)
        else:
            searched = self._mentions_among(frozenset(self._by_vendor)).of(name)
        sites = self._sites_naming(name, self._mentioning_any(family, searched))
        return [site for site in sites if _is_call(site.step) and site.step.member.owner in family]

    def _find_callers(self, method: Method) -> list[Site]:
        declarer = method.file.name
        owners = [declarer] if method.name == CONSTRUCTOR else self._with_subclasses(declarer)
        if not method.flags & (STATIC | PRIVATE) and method.name != CONSTRUCTOR:
            owners += filter(self._is_specific, self.ancestors(declarer)[1:])
        name = FieldName(declarer, method.name)
        searched = self._that_can_see(name, flags=method.flags, owners=owners)
        return [
            site
            for site in self._sites_naming(method.name, searched)
            if _is_call(site.step)
            and site.step.member.type == method.member.type
            and site.step.member.owner in owners
            and self._may_reach(site, method)
        ]

    def _is_specific(self, class_name: str) -> bool:
        """Return whether a call through this type counts as a call to each implementation."""
        return class_name.startswith(_SERVICE_APIS) or bool(self.class_path.class_file(class_name))

    def _may_reach(self, call: Site, method: Method) -> bool:
        """Return False for a call on `this` in a class that is no relative of the method's."""
        if not call.is_on_this:
            return True
        caller, declarer = call.class_name, method.file.name
        if call.step.member.owner not in (caller, declarer):  # it calls `super`, or a default
            return declarer in self.ancestors(call.step.member.owner)
        return declarer in self.ancestors(caller) or caller in self.ancestors(declarer)

    def _that_can_see(self, member: FieldName, *, flags: int, owners: list[str]) -> list[str]:
        """Return the classes that may use a member: they have access, and mention it."""
        declarer, name = member
        if flags & PRIVATE:
            outer = declarer.partition("$")[0]
            nest = (each for each in self._in_package_of(declarer) if each.startswith(outer))
            found = self._mentioning(name, nest)
        elif not flags & (PUBLIC | PROTECTED):
            found = self._mentioning(name, self._in_package_of(declarer))
        elif self.is_own(declarer):
            found = self._mentioning(name, self._own)
        else:
            found = self._mentions_among(self._likely_users_of(owners)).of(name)
        return self._mentioning_any(owners, found)

    def _likely_users_of(self, library_classes: list[str]) -> frozenset[str]:
        """Return the package prefixes, or vendors, in which to look for uses of these classes.

        In a small program that is every one. In a large one it is those of the classes, of their
        jar, and of the program.
        """
        if len(self.class_path.names) <= MOST_READ:
            return frozenset(self._by_vendor)
        home, store_of = self.class_path.store_of(library_classes[0]), self.class_path.store_of
        packages = self._by_package.values()
        in_jar = {vendor_of(names[0]) for names in packages if store_of(names[0]) is home}
        related = in_jar if len(in_jar) <= MOST_VENDORS_IN_JAR else set()
        return frozenset({*related, *map(vendor_of, library_classes), *self._own_vendors})

    def _mentions_among(self, vendors: frozenset[str]) -> Mentions:
        """Return an index of the classes of these vendors, and perhaps of others too."""
        if not (self._mentions and vendors <= self._indexed):
            self._indexed |= vendors
            names = (
                name for each in sorted(self._indexed) for name in self._by_vendor.get(each, [])
            )
            self._mentions = Mentions(
                {name: self.class_path.unproven_bytes(name) for name in names}
            )
        return self._mentions

    def _mentioning(self, name: str, among: Iterable[str]) -> list[str]:
        constant = as_constant(name)
        return [each for each in among if constant in self.class_path.unproven_bytes(each)]

    def _mentioning_any(self, class_names: list[str], among: list[str]) -> list[str]:
        constants = [as_constant(name.replace(".", "/")) for name in class_names]
        files = ((each, self.class_path.unproven_bytes(each)) for each in among)
        return [each for each, data in files if any(map(data.__contains__, constants))]

    def _sites_naming(self, name: str, searched: list[str]) -> Iterator[Site]:
        own = [each for each in searched if self.is_own(each)][:MOST_OWN_SEARCHED]
        others = [each for each in searched if not self.is_own(each)][:MOST_SEARCHED]
        for file in filter(None, map(self.class_path.class_file, own + others)):
            try:
                indexes = file.references_to(name)
            except ProtocolError:
                continue
            for method in (each for each in file.methods if each.may_refer_to(indexes)):
                yield from (site for site in self.sites_in(method) if site.step.member.name == name)

    def _with_subclasses(self, name: str) -> list[str]:
        classes = self._objects.classes
        below = (classes.names[kind] for kind in classes.family(name))
        return list(dict.fromkeys([name, *below]))[:MOST_RELATIVES]

    def _in_package_of(self, name: str) -> list[str]:
        return self._by_package.get(name.rpartition(".")[0], [])

    @cached_property
    def _by_package(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.class_path.names:
            found.setdefault(name.rpartition(".")[0], []).append(name)
        return found

    @cached_property
    def _by_vendor(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for package, names in self._by_package.items():
            found.setdefault(vendor_of(f"{package}."), []).extend(names)
        return found

    @cached_property
    def _own_vendors(self) -> set[str]:
        return set(map(vendor_of, self._own))

    @cached_property
    def _own(self) -> dict[str, None]:
        """The classes that a build has made itself, and those in jars of the same vendor.

        With no such classes, the vendor is that of `main`; or else any that is not well known.
        """
        names = self.class_path.names
        built = {name for name in names if self.class_path.is_among_classes(name)}
        unknown = {name for name in names if origins.of_java_class(name) == Origin.OWN}
        if built & unknown:  # an unpacked jar may have put libraries among them
            built &= unknown
        frames = self.class_path.recorded.frames
        mains = {name for name in frames if any(each.method == "main" for each in frames[name])}
        vendors = set(map(vendor_of, built or mains & unknown or unknown))
        alike = {name for name in unknown if vendor_of(name) in vendors}
        return dict.fromkeys(sorted(built | alike))


def vendor_of(class_name: str) -> str:
    return ".".join(class_name.split(".")[:-1][:VENDOR_WORDS])


def _is_call(step: Step) -> bool:
    return step.action in ("call", "lambda")
