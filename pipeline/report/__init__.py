"""Charts, the HTML page and the workbook. Each chart takes a run folder, or `open_run` of one, and returns a figure.

`__init__.pyi` lists the functions. They load on first use, so that writing a workbook does not wait for matplotlib.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
