"""Identities, sealed keys, and arithmetic on updates that is the same encrypted and plain."""
