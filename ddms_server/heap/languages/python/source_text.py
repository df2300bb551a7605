"""The pieces of Python's source that can be told without parsing it, in any version."""

import re

LARGEST_FILE = 2 << 20  # bytes; a larger one was generated

WORD = re.compile(r"[^\W\d]\w*")
# Each kind of literal has its text in a group.
COMMENT_OR_LITERAL = re.compile(
    r"""
    \#[^\n]*
    | \"\"\" ( (?: [^"\\]++ | \\. | "(?!"") )*+ ) \"\"\"
    | ''' ( (?: [^'\\]++ | \\. | '(?!'') )*+ ) '''
    | " ( (?: [^"\\\n]++ | \\. )*+ ) "
    | ' ( (?: [^'\\\n]++ | \\. )*+ ) '
    """,
    re.VERBOSE | re.DOTALL,
)
