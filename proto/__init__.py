"""What every party agrees on: the configuration, the signed records, the services and the error type."""
