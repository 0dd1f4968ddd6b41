"""What a party's process tells its operator."""

import logging
from functools import cache


@cache
def show_progress() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.getLogger("bract").addHandler(handler)
    logging.getLogger("bract").setLevel(logging.INFO)
    logging.getLogger("grpc._common").disabled = True  # it prints a traceback for each malformed request
