"""From the records of an input topic to columns of events and uploads."""

from tailwatch.formats.decoding.decoder import Decoder
from tailwatch.formats.registry import RegistryUnavailable

__all__ = ["Decoder", "RegistryUnavailable"]
