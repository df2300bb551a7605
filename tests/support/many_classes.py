"""HotSpot dumps with very many classes, each of which has one instance."""

import struct

from tests.support import wire

REFERENCE, INT = 2, 10
CLASSES_PER_LOADER = 1000
CLASSES_PER_FAMILY = 10  # the first is the superclass of the others

# The ids of the few things that are there once. Those of the many follow, `STRIDE` apart.
OBJECT, CLASS_LOADER, OBJECT_ARRAY, REGISTRY, ALL = range(0x1000, 0x1050, 0x10)
COUNT_NAME, SHARED_NAME, ALL_NAME, NEXT_NAME = range(1, 5)
FIRST_ID, STRIDE = 0x10000, 0x40


def many_classes(path, count, *, per_loader=CLASSES_PER_LOADER, name_count=None):
    """Write a dump in which `app.Registry.all` holds an instance of each of `count` classes.

    Each class has a loader, a superclass, a field and a static. With `name_count`, there are only
    so many names, which the loaders share as they do in a class-loader leak.
    """
    members = {COUNT_NAME: "count", SHARED_NAME: "shared", ALL_NAME: "all", NEXT_NAME: "next"}
    top = [_string(own, name) for own, name in members.items()]
    top += _loading(OBJECT, "java/lang/Object")
    top += _loading(CLASS_LOADER, "java/lang/ClassLoader")
    top += _loading(OBJECT_ARRAY, "[Ljava/lang/Object;")
    top += _loading(REGISTRY, "app/Registry")
    heap = [
        _class(OBJECT, superclass=0),
        _class(CLASS_LOADER),
        _class(OBJECT_ARRAY),
        _class(REGISTRY, static=(ALL_NAME, ALL)),
        *(struct.pack(">BQ", 0x05, own) for own in (OBJECT, CLASS_LOADER, OBJECT_ARRAY, REGISTRY)),
    ]
    instances = []
    for number in range(count):
        own = _class_id(number)
        instance, loader = own + 0x10, _class_id(number - number % per_loader) + 0x20
        top += _loading(own, f"a/C{number % (name_count or count)}")
        if number % per_loader == 0:
            heap.append(_instance(loader, CLASS_LOADER, b""))
        if number % CLASSES_PER_FAMILY == 0:
            superclass, field, values = OBJECT, (COUNT_NAME, INT), wire.u4(number)
        else:
            superclass = _class_id(number - number % CLASSES_PER_FAMILY)
            field, values = (NEXT_NAME, REFERENCE), bytes(8) + wire.u4(number)
        heap.append(_class(own, superclass, loader, (SHARED_NAME, instance), field))
        heap.append(_instance(instance, own, values))
        instances.append(instance)
    heap.append(struct.pack(f">BQ4xIQ{count}Q", 0x22, ALL, count, OBJECT_ARRAY, *instances))

    header = b"JAVA PROFILE 1.0.2\0" + wire.u4(8) + bytes(8)
    path.write_bytes(b"".join([header, *top, wire.record(0x1C, b"".join(heap)), wire.END]))
    return path


def _class_id(number):
    return FIRST_ID + STRIDE * number


def _string(own, text):
    return wire.record(1, own.to_bytes(8) + text.encode())


def _loading(own, name):
    """Return the records that give a class its name."""
    return [_string(own + 1, name), wire.record(2, struct.pack(">IQ4xQ", own >> 4, own, own + 1))]


def _class(own, superclass=OBJECT, loader=0, static=None, field=None):
    """Return a class's record. `static` is a name's id and a value, `field` one and a type."""
    head = struct.pack(">BQ4xQQ32x4xH", 0x20, own, superclass, loader, 0)
    statics = struct.pack(">HQBQ", 1, static[0], REFERENCE, static[1]) if static else bytes(2)
    fields = struct.pack(">HQB", 1, *field) if field else bytes(2)
    return head + statics + fields


def _instance(own, of_class, values):
    return struct.pack(">BQ4xQI", 0x21, own, of_class, len(values)) + values
