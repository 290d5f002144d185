"""Type the cells of multiplexed tissue images from a few hundred labels."""

import lazy_loader

__version__ = "0.2.0"

# The scientific stack takes seconds to import, so each name loads on first use. The names are in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
