"""The options of task `mnist`."""

from pydantic import Field

from ...proto.config import Count
from ...proto.schema import Options


class MnistOptions(Options):
    """Classify images of 28 by 28 pixels, from a folder of IDX files."""

    hidden: Count = Field(64, le=4096)
    steps: Count = 10
    batch_size: Count = Field(64, le=8192)
    learning_rate: float = Field(0.3, gt=0)
    balance: float = Field(1.0, ge=0, le=1)
    """At 1 a site draws the classes that it has about equally often; at 0, as often as it has them."""
