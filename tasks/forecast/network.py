"""The three recurrent networks of paper 1."""

import torch
from torch import Tensor, nn

from .options import ForecastOptions
from .windows import CONTEXT_FEATURES

_BIDIRECTIONAL = {"mhd-lstm": (True, True, False), "lstm": (False,), "blstm": (True,)}
_CONTRAST = 3
"""What sets a day apart from the window's mean day is small but tells the most, so it is magnified."""


class Forecaster(nn.Module):
    """A correction to the mean of yesterday and last week, from LSTM layers and a linear path.

    MHD-LSTM is two bidirectional layers and then a forward one (paper 1, section 3.3). The layers
    read a day at a time, so a week is 7 recurrent steps rather than 168.
    """

    def __init__(self, options: ForecastOptions) -> None:
        super().__init__()
        self.window, self.horizon = options.count(options.window), options.count(options.horizon)
        self.day = min(options.day, self.window)
        self.periods = [period for period in (options.day, 7 * options.day) if period <= self.window] or [1]
        self.layers = nn.ModuleList()
        width = self.day + CONTEXT_FEATURES
        for both_ways in _BIDIRECTIONAL[options.model]:
            self.layers.append(nn.LSTM(width, options.hidden, batch_first=True, bidirectional=both_ways))
            width = options.hidden * (1 + both_ways)
        self.head = nn.Linear(width, self.horizon)
        self.direct = nn.Linear(self.window, self.horizon, bias=False)
        for parameter in (*self.head.parameters(), self.direct.weight):
            nn.init.zeros_(parameter)

    def forward(self, inputs: Tensor, context: Tensor) -> Tensor:
        ahead = torch.arange(self.horizon, device=inputs.device)
        repeated = torch.stack([inputs[:, ahead % period - period] for period in self.periods]).mean(dim=0)
        # A broken first day borrows its missing start from the day after.
        days = torch.cat([inputs[:, self.window % self.day or self.day : self.day], inputs], dim=1)
        days = days.reshape(len(inputs), -1, self.day)
        days = torch.lerp(days.mean(dim=1, keepdim=True), days, _CONTRAST)
        states = torch.cat([days, context[:, None].expand(-1, days.shape[1], -1)], dim=2)
        for layer in self.layers:
            states, (final, _) = layer(states)
        linear = self.direct(days.flatten(1)[:, -self.window :]) / _CONTRAST
        forecast: Tensor = repeated + linear + self.head(final.transpose(0, 1).flatten(1))
        return forecast
