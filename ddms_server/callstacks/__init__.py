"""A profile's call stacks as a person reads them: whose each frame is, and what to call it."""
