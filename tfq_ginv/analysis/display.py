"""Results that a notebook shows as their plot."""

import abc
import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure


class Plotted(abc.ABC):
    """A result whose `plot` is its picture in a notebook."""

    @abc.abstractmethod
    def plot(self, ax: Axes | None = None) -> Axes: ...

    def _repr_png_(self) -> bytes | None:
        # Not through pyplot, whose figures a notebook would show a second time.
        figure, image = Figure(figsize=(6, 3.5), layout="constrained"), io.BytesIO()
        self.plot(figure.subplots())
        figure.savefig(image, format="png")
        return image.getvalue()
