"""What V8 makes in order to run code, and makes more of as the code warms up."""

import re

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.routes import Tier
from ddms_server.heap.languages.javascript.objects import JavaScriptObjects

# Of V8's hidden objects, these describe code and shapes. Others hold the program's data.
_BOOKKEEPING = re.compile(
    r"system / (Map|Weak(ArrayList|FixedArray)|(Transition|Descriptor)Array|PrototypeInfo"
    r"|AllocationSite|Feedback\w+|(Load|Store)Handler|EnumCache|\w+BoilerplateDescription)"
)


def compiled_code(objects: JavaScriptObjects) -> Array:
    """Return the nodes that never count as growth: code, object shapes and V8's feedback on them.

    They include what only the inspector's recent console messages hold, which also stops growing.
    """
    nodes = objects.nodes
    hidden = nodes.of_type("hidden")
    names = objects.tables.names[hidden]
    meant = [
        name for name in np.unique(names).tolist() if _BOOKKEEPING.fullmatch(nodes.string(name))
    ]
    code = np.concatenate([nodes.of_type("code", "object shape"), hidden[np.isin(names, meant)]])
    logged = objects.index.routes.nodes_in(Tier.PASSING)
    return np.concatenate([code, np.setdiff1d(logged, code)]) if len(logged) else code
