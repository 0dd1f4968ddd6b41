"""The options of task `trajectory`."""

from pydantic import Field

from ...proto.config import Count
from ..training import TableOptions


class TrajectoryOptions(TableOptions):
    """Predict where vehicles go, from a CSV file of scene, frame, vehicle, x and y."""

    history: Count = Field(10, ge=2, le=200, description="The frames that the model sees, the present one included.")
    horizon: Count = Field(30, le=500, description="The frames that it predicts.")
    neighbours: int = Field(10, strict=True, ge=0, le=32, description="The nearest agents that it attends to.")
    hidden: Count = Field(24, le=1024)
    steps: Count = Field(60, description="A site's batches in a round.")
    batch_size: Count = Field(128, le=8192)
    learning_rate: float = Field(0.008, gt=0, description="At the start. It falls along a cosine.")
    weight_decay: float = Field(0.05, ge=0)
    validation: float = Field(0.2, ge=0, le=0.4)
    test: float = Field(0.1, ge=0, le=0.4)
    test_scenes: str | None = Field(None, description='Test on the scenes that match, such as "*Peach*".')
    stride: Count = Field(1, le=10**9, description="How far the file's frame numbers rise from a frame to the next.")
    max_gap: int = Field(5, strict=True, ge=0, le=20, description="The most frames that a track is bridged over.")
