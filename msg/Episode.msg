# Something that happened or was seen.

string id
std_msgs/Header header  # When it happened, and the frame of `pose`
string kind             # observation, event, action, state, place, note, or the user's own

string text             # What happened
string reasoning        # Why
string[] rejected       # The options turned down

bool has_pose
geometry_msgs/Pose pose  # Where the robot was
string map_id            # The map, or the odometry run, that `pose` belongs to
bool has_geo
Geo geo
bool has_target
geometry_msgs/Point target  # Where the thing itself is
string target_frame
string target_map_id
bool has_extent
float64 extent  # Its radius

string subject  # What it is about
string state    # The subject's value
bool has_valid_for
float64 valid_for  # How long the value is trusted without being seen again
string outcome     # succeeded, failed, canceled, or empty

string[] labels
KeyValue[] attributes
float64 importance  # 0 to 1
float64 confidence  # 0 to 1
float64 valence     # -1 to 1
bool pinned         # Never evicted
string ns           # The namespace
string source       # The topic or the caller
Link[] links
builtin_interfaces/Time last_seen
uint32 seen_count
Attachment[] attachments  # Names and media types, without the data

KeyValue[] extra
