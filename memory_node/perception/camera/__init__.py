"""Image, depth and detection topics into keyframes and objects."""
