"""What is worked out from episodes and poses. Each view is one file, and one line in `VIEWS`."""

from memory_node.derived.coverage import Coverage
from memory_node.derived.evictions import Evictions
from memory_node.derived.footsteps import Footsteps
from memory_node.derived.lessons import Lessons
from memory_node.derived.logbook import Logbook
from memory_node.derived.occupancy import OccupancyMaps
from memory_node.derived.procedures.offering import Procedures
from memory_node.derived.retractions import Retractions
from memory_node.derived.routes import Routes
from memory_node.derived.states import States
from memory_node.derived.tallies import Tallies, Trends, outcomes_of
from memory_node.derived.track import GeoTrack, Track
from memory_node.derived.travel import Travel
from memory_node.derived.unread import UnreadTopics
from memory_node.derived.view import DerivedView
from memory_node.derived.viewpoints import Viewpoints

__all__ = ['VIEWS', 'Lessons', 'Procedures', 'Routes', 'States', 'outcomes_of']

VIEWS: tuple[type[DerivedView], ...] = (
    Evictions,
    Tallies,
    Trends,
    Track,
    GeoTrack,
    Logbook,
    UnreadTopics,
    Travel,
    Coverage,
    Footsteps,
    Viewpoints,
    OccupancyMaps,
    Retractions,
    States,
    Lessons,
    Routes,
    Procedures,
)
