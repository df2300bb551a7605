"""Whether work leaks when it is repeated, as a test: the pytest plugin, and `assert_no_leaks`.

`check` has the method. All of this runs in the tests' own process but for `judge`, which loads
the analyser in another.
"""
