# The patrol's floor plan, as its operator would name it. The robot never enters the staging area.
places:
  north corridor: {polygon: [[2.0, 6.5], [10.5, 6.5], [10.5, 8.7], [2.0, 8.7]]}
  south corridor: {polygon: [[0, 0], [10.5, 0], [10.5, 3.3], [0, 3.3]]}
  west aisle: {polygon: [[0, 3.3], [4, 3.3], [4, 6.5], [0, 6.5]]}
  east aisle: {polygon: [[10.5, 4], [17, 4], [17, 8.7], [10.5, 8.7]]}
  loading bay: {polygon: [[10.5, 0], [17, 0], [17, 4], [10.5, 4]]}
  staging area: {polygon: [[10.5, 8.7], [17, 8.7], [17, 10.5], [10.5, 10.5]]}
  charging bay: {polygon: [[0, 6.5], [2.0, 6.5], [2.0, 8.7], [0, 8.7]]}
