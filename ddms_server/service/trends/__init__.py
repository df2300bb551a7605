"""Which holders grow across hosts, from build to build or over time."""
