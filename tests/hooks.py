"""Changes to a party of a `Lab`, each run in the party's process before its command."""

import os
import resource
import signal
import socket
import sys
import time
from datetime import datetime, timedelta
from functools import partial, wraps

import torch

from bract.clients.conduct import Conduct
from bract.crypto import certificates, tls
from bract.ledger.client import LedgerClient
from bract.ledger.entries import parse_entry
from bract.ledger.service import Ledger
from bract.ledger.store import Store
from bract.proto.preview import Preview
from bract.report import live
from bract.server import grid
from bract.server.convener import Convener
from bract.server.grid import StreamGrid
from bract.tasks.forecast.task import Forecast


class Hook:
    """`@Hook` makes `function(*arguments)` stand for calling it later, in another process."""

    def __init__(self, function):
        wraps(function)(self)

    def __call__(self, *arguments, **keywords):
        return partial(Hook.run, self, *arguments, **keywords)

    def __reduce__(self):
        return self.__name__

    def run(self, *arguments, **keywords):
        self.__wrapped__(*arguments, **keywords)


def around(owner, name):
    """Replace a function by the decorated one, which gets the original first."""

    def install(replacement):
        original = getattr(owner, name)
        setattr(owner, name, lambda *arguments, **keywords: replacement(original, *arguments, **keywords))

    return install


@Hook
def pause(root, *rounds):
    """The server waits before each of these rounds until `Lab.release`, and meanwhile proposes amendments."""

    @around(Convener, "convene")
    def _(convene, self):
        number = len(self._transcript.rounds) + 1
        while number in rounds and not (root / f"go-{number}").exists():
            (root / f"paused-{number}").touch()
            self.clerk.propose()
            self._ledger.sync()
            time.sleep(0.05)
        self._ledger.sync()
        convene(self)


@Hook
def extend_path(folder):
    sys.path.insert(0, str(folder))


@Hook
def freeze_after(kind, round, mark):
    """The party hangs just after it has appended this record."""

    @around(LedgerClient, "append")
    def _(append, self, record):
        done = append(self, record)
        if done and isinstance(record, kind) and record.round == round:
            mark.touch()
            signal.pause()
        return done


@Hook
def train_slowly(seconds, *rounds):
    Conduct.update = lambda self, update, round: time.sleep(seconds * (round in rounds)) or update


def _note(path, data):
    with path.open("ab") as file:
        file.write(data)


@Hook
def tap_frames(path):
    """Note all that the server receives from the sites."""

    @around(grid, "from_frames")
    def _(from_frames, frames, *rest):
        return from_frames((_note(path, frame.data + frame.head) or frame for frame in frames), *rest)


@Hook
def tap_requests(path):
    for method in ("Append", "Cosign", "Read", "Restore"):

        @around(Ledger, method)
        def _(serve, self, request, context):
            _note(path, request.SerializeToString())
            return serve(self, request, context)


@Hook
def tap_updates(folder, site):
    Conduct.update = lambda self, update, round: _note(folder / f"{site}.update", update.tobytes()) or update
    Conduct.steps = lambda self, steps, round: _note(folder / f"{site}.{round}.steps", steps.tobytes()) or steps


@Hook
def no_name_resolves():
    """As a resolver answers for a wrong name. No query leaves the process."""

    def unknown(*_):
        raise socket.gaierror

    socket.getaddrinfo = unknown
    around(tls, "dial")(
        lambda dial, me, service, run: dial(
            me, service.model_copy(update={"address": "127.0.0.1:" + service.address.split(":")[1]}), run
        )
    )


@Hook
def open_at_most(files):
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))


@Hook
def speak_protocol(number):
    tls.PROTOCOL = number


@Hook
def shift_calendar(days):
    """The date by which the party issues and judges certificates. Its own authority is taken as valid from before."""

    class Shifted(datetime):
        now = staticmethod(lambda zone: datetime.now(zone) + timedelta(days))

    certificates.datetime = Shifted
    if days < 0:
        tls.lapse = lambda certificate: None


@Hook
def train_a_model_of(parameters):
    """Noise is its training."""

    def train(self, model, data, turn):
        for parameter in model.parameters():
            parameter.data += torch.randn_like(parameter)

    layers = parameters // 2**22
    Forecast.model = lambda self: torch.nn.ParameterList(torch.zeros(2**22) for _ in range(layers))
    Forecast.train, Forecast.scales = train, lambda self, model: {}
    Forecast.error = lambda self, model, data: 1.0
    Forecast.metrics = lambda self, model, data: {"spread": model[-1].std().item()}
    Forecast.preview = lambda self, model, data: Preview(label="", times=[datetime.now()], actual=[0], predicted=[0])


@Hook
def gather_momentum():
    Forecast.momentum_for = lambda self, sites, rounds: 0.3


@Hook
def freeze_a_layer_at(value):
    @around(Forecast, "model")
    def _(model, self):
        built = model(self)
        built.head.bias.requires_grad_(False).fill_(value)
        return built


@Hook
def count_streams(path):
    @around(StreamGrid, "Attend")
    def _(attend, *arguments):
        _note(path, b"x")
        return attend(*arguments)


@Hook
def die_at_every_step(folder, name, rounds, cosigning=True):
    """`kill -9`, once just before and once just after each kind of record that the party adds in these rounds."""

    def once(moment):
        if not (mark := folder / f"{name} {moment}").exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def bracket(moment, work):
        if moment:
            once(f"before {moment}")
        result = work()
        if moment:
            once(f"after {moment}")
        return result

    if name == "ledger":

        @around(Store, "add")
        def _(add, self, page, position):
            record = parse_entry(page.entries[0]).record if page.entries else None
            moment = (record.round in rounds and record.kind) if record else "cosignature"
            return bracket(moment, lambda: add(self, page, position))

    else:

        @around(LedgerClient, "append")
        def _(append, self, record):
            return bracket(record.round in rounds and record.kind, lambda: append(self, record))

        @around(LedgerClient, "cosign")
        def _(cosign, self):
            if not cosigning:
                return cosign(self)
            return bracket("last cosignature" if len(self.log.checkpoints) > 3 else "cosignature", lambda: cosign(self))


@Hook
def hold(owner, method, root, name):
    """Each call waits until the file `name` is in `root`, and one that waits says so by `name.waits`."""

    @around(owner, method)
    def _(call, *arguments):
        while not (root / name).exists():
            (root / f"{name}.waits").touch()
            time.sleep(0.02)
        return call(*arguments)


@Hook
def redraw_often():
    live.SECONDS = 0.1
