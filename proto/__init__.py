"""What every party agrees on: the configuration, the signed records, the services and the error type."""

import os

# A data loader forks its workers, and gRPC's preparations for a fork abort them. It reads this when it is imported.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
