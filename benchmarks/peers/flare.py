"""Rounds of NVIDIA FLARE's own homomorphic encryptor, aggregator and decryptor, with their default settings.

It runs in the peers' environment. Each line of input names a folder with every site's update, and is answered by a
line of JSON. What travels is serialised as FLARE does it. Making and loading the keys is not counted.
"""

import json
import logging
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from nvflare.apis.dxo import DXO, DataKind, MetaKey, from_shareable
from nvflare.apis.event_type import EventType
from nvflare.apis.fl_constant import FLContextKey, ReservedKey
from nvflare.apis.fl_context import FLContext
from nvflare.apis.utils.decomposers import flare_decomposers
from nvflare.app_common.app_constant import AppConstants
from nvflare.app_opt.he.intime_accumulate_model_aggregator import HEInTimeAccumulateWeightedAggregator
from nvflare.app_opt.he.model_decryptor import HEModelDecryptor
from nvflare.app_opt.he.model_encryptor import HEModelEncryptor
from nvflare.fuel.sec.security_content_service import SecurityContentService
from nvflare.fuel.utils import fobs
from nvflare.lighter.impl.he import HEBuilder


def context():
    made = FLContext()
    made.set_prop(AppConstants.CURRENT_ROUND, 0, private=True, sticky=False)
    made.set_prop(FLContextKey.SECURE_MODE, False)  # it only asks for a signed start-up kit
    made.set_peer_context(FLContext())
    return made


def play(updates, encryptor, decryptor):
    aggregator, sent = HEInTimeAccumulateWeightedAggregator(), 0
    aggregator.handle_event(EventType.START_RUN, context())
    for index, update in enumerate(updates):
        plain = DXO(DataKind.WEIGHT_DIFF, dict(update), meta={MetaKey.NUM_STEPS_CURRENT_ROUND: 1}).to_shareable()
        sent += len(payload := fobs.dumps(encryptor.process(plain, context())))
        received = fobs.loads(payload)
        received.set_peer_props({ReservedKey.IDENTITY_NAME: f"site-{index}"})
        received.add_cookie(AppConstants.CONTRIBUTION_ROUND, 0)
        assert aggregator.accept(received, context())
    payload = fobs.dumps(aggregator.aggregate(context()))
    for _ in updates:
        decrypted = from_shareable(decryptor.process(fobs.loads(payload), context())).data
        mean = {key: np.array(values) for key, values in decrypted.items()}
    return mean, sent + len(updates) * len(payload)


def main():
    # TenSEAL's C++ prints a warning at every long vector.
    output = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    logging.disable(logging.ERROR)  # it misses the engine that would take its log
    flare_decomposers.register()
    builder, encryptor, decryptor = HEBuilder(), HEModelEncryptor(), HEModelDecryptor()
    builder.initialize(None, None)
    with tempfile.TemporaryDirectory() as kit:
        Path(kit, "client_context.tenseal").write_bytes(builder.get_serialized_context(is_client=True))
        SecurityContentService.initialize(kit)
        for part in (encryptor, decryptor):
            part.handle_event(EventType.START_RUN, context())
    for line in sys.stdin:
        updates = [dict(np.load(path)) for path in sorted(Path(line.strip()).glob("*.npz"))]
        start = time.process_time()
        mean, sent = play(updates, encryptor, decryptor)
        seconds = time.process_time() - start
        for key, values in mean.items():
            assert np.allclose(values, np.mean([update[key] for update in updates], axis=0).ravel(), atol=1e-5), key
        print(json.dumps({"seconds": seconds, "bytes": sent}), file=output, flush=True)


if __name__ == "__main__":
    main()
