"""Source maps, which lead from a built script back to the names and lines that were written.

They are applied as each answer is made, and the index keeps the names that ran. A map may appear or
change later, and one minified name may stand for several classes or variables.
"""
