"""How fast does a nearest-neighbour classifier improve with more data, and how much is enough?"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
