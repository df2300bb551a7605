"""A line of a JVM's code, as its runtime and its language name it to each other."""

from ddms_server.model.lines import Place


def place_in(class_name: str, method: str, line: int) -> Place:
    """Return a place whose function is `com.acme.Shop.add`.

    Its file is the one that Java would have the class in. The language finds the true one.
    """
    outermost = class_name.partition("$")[0] or class_name
    return Place(f"{outermost.replace('.', '/')}.java", line, f"{class_name}.{method}")
