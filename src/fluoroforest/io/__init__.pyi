from ._list_inputs import list_inputs as list_inputs
from ._read_counts import read_counts as read_counts
from ._read_images import read_images as read_images
from ._read_npz import read_npz as read_npz
from ._read_table import read_table as read_table
from ._write import write as write
