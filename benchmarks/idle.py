"""A task that trains nothing, so that a round's time is the framework's own."""

import torch
from torch import nn

from bract.tasks.base import Task


class Idle(Task):
    headline = "error"
    size_of_model: int | str = 1
    """So many parameters, or "resnet50"."""

    def model(self):
        if self.size_of_model == "resnet50":
            from torchvision.models import resnet50

            return resnet50()
        return nn.ParameterList(torch.zeros(self.size_of_model).split(2**20))

    def load(self, path, device):
        return None

    def size(self, data):
        return 1

    def train(self, model, data, turn):
        """All sites move the same way, and each by some noise of its own."""
        for tensor in model.parameters():
            tensor.data += torch.rand_like(tensor) / 1000

    def error(self, model, data):
        return 1.0

    def metrics(self, model, data):
        return {"error": 1.0}
