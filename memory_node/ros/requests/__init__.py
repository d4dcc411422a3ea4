"""Service requests as the arguments of `Memory`'s calls, and those arguments as requests."""
