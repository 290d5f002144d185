from ._cells import cells as cells
from ._tissue import tissue as tissue
