# What is worth knowing where the robot is, and for what it is doing.

std_msgs/Header header
string summary  # One sentence
Hit[] hits      # Empty when there is nothing to note

KeyValue[] extra
