"""The sources of the robot's place, which `whereabouts` weighs against each other."""
