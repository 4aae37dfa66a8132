"""Each feature is a class that takes the main window and adds its panes and actions to it.

To add one, write its module here and name it below. The order is that of the menus and the tabs.
"""

from .appearance import Appearance
from .arm_assembly import ArmListing
from .cases import OperatorCases
from .directives import DirectiveMenus
from .editing import Editing
from .errors import EditorErrors
from .files import Files
from .findings import Findings
from .help import Help
from .hosts import Hosts
from .linking import Linking
from .messages import Messages
from .navigation import Navigation
from .pictures import Images
from .results import Results
from .running import Running
from .schedules import NamedSchedules
from .shipping import Shipping
from .start import Start
from .tuning import Tuning

FEATURES = (
    Files,
    Editing,
    Running,
    Hosts,
    Navigation,
    Results,
    Images,
    ArmListing,
    Findings,
    Linking,
    EditorErrors,
    NamedSchedules,
    Shipping,
    DirectiveMenus,
    Tuning,
    OperatorCases,
    Messages,
    Appearance,
    Help,
    Start,
)
