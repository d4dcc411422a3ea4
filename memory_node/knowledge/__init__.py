"""What follows from episodes: states, lessons, routes, and the figures that outlive eviction."""
