"""What `ddms leaks` does: work and dumps in turn, until it is sure whether a program leaks."""
