"""Where the parts of an object's record lie, from its tag. Each is indexed by the size of an id.

instance         tag, id, trace (4), class, size of the body (4), body
object array     tag, id, trace (4), length (4), class, body
primitive array  tag, id, trace (4), length (4), element type (1), elements
class            tag, id, trace (4), superclass, loader, four more ids, instance size (4), members
"""

import numpy as np

from ddms_server.heap.arrays import Array


def _after(*, ids: int, other_bytes: int) -> Array:
    return ids * np.arange(9) + other_bytes


INSTANCE_CLASS_AT = LENGTH_AT = _after(ids=1, other_bytes=5)
BODY_SIZE_AT = _after(ids=2, other_bytes=5)
ARRAY_CLASS_AT = ELEMENT_TYPE_AT = _after(ids=1, other_bytes=9)
BODY_AT = _after(ids=2, other_bytes=9)
ELEMENTS_AT = _after(ids=1, other_bytes=10)
SUPERCLASS_AT = _after(ids=1, other_bytes=5)
LOADER_AT = _after(ids=2, other_bytes=5)
DOMAIN_AT = _after(ids=4, other_bytes=5)  # the protection domain
MEMBERS_AT = _after(ids=7, other_bytes=9)
