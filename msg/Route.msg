# The way that a successful action took to a place, and what blocks it now.

string place
nav_msgs/Path path  # The stamps are those of the action's end
string map_id       # The map, or the odometry run, that `path` belongs to
Episode action      # The action that took this way
State[] blocked_by  # What bars it now
string summary      # One sentence

KeyValue[] extra
