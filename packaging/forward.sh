#!/bin/sh
# `ros2 run` and launch files look for a command in lib/memory_node, but pip puts it in bin.
exec "$(dirname "$0")/../../bin/$(basename "$0")" "$@"
