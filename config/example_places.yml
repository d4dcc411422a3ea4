# Named places, for the setting places_file or for `memctl places FILE`.
# This is not a ROS parameter file. Lengths are in metres.

# The frame of all x and y; by default, map_frame. A place may give its own frame and map_id.
frame: map

places:
  # A disc. The radius is 2 unless it is given.
  loading dock: {x: 2.0, y: 1.0, radius: 3.0}

  # A polygon: its corners as [x, y], in order around it. It may be concave.
  aisle 3:
    polygon: [[8.0, 4.0], [24.0, 4.0], [24.0, 6.5], [8.0, 6.5]]

  # On the Earth, for a robot with GPS. A corner is [latitude, longitude].
  landing pad: {latitude: 47.39774, longitude: 8.54559, radius: 5.0}
  north field:
    geo_polygon: [[47.3980, 8.5450], [47.3980, 8.5470], [47.3990, 8.5470], [47.3990, 8.5450]]
