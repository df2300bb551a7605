"""The interface by which a language says where a function, a frame or a class is written."""

from ddms_server.heap.objects.interface import StackFrame
from ddms_server.model.lines import Place


class Places:
    """Finds places in the source. This base class knows none.

    Each question asks for some, so a subclass must read little. A place is None if it is unknown,
    or if its file is known to have changed.
    """

    def of(self, node: int) -> Place | None:
        """Return the place of a function, a call or a class."""
        return self.of_code(node) or self.of_class(node)

    def of_code(self, node: int) -> Place | None:
        """Return where a function begins, or where the dump places a running or suspended call."""
        return None

    def of_class(self, node: int) -> Place | None:
        """Return where a class is declared, given the object that stands for it."""
        return None

    def of_instance(self, node: int) -> Place | None:
        """Return where an object's class is declared, unless that is the platform's."""
        return None

    def of_frame(self, frame: StackFrame) -> Place | None:
        """Return the place of a frame on a thread's stack."""
        return None


NO_PLACES = Places()
