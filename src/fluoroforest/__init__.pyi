from . import datasets as datasets
from . import get as get
from . import io as io
from . import pl as pl
from . import pp as pp
from . import tl as tl
from ._learning.model import Model as Model
from ._viewer.viewer import Viewer as Viewer

__version__: str
