# New matches of a standing query. It is sent again, with the same receipt, until it is acknowledged.

std_msgs/Header header  # When it was sent
string name             # Of the subscription
uint64 version          # Of its query, as Subscribe gave it
uint64 receipt          # For Acknowledge
Episode[] episodes      # In the order that they came to match
uint32 missed           # Matches that left the store, or a full queue, before they were delivered
bool complete           # False when `missed` is not 0, or eviction may have taken uncounted matches
uint32 waiting          # Matches still to come after these

KeyValue[] extra
