"""Intel's GPUs, which are never available. Other absent devices and libraries share these answers."""


def is_available() -> bool:
    """Whether there is such a device."""
    return False


def device_count() -> int:
    """How many such devices there are."""
    return 0


def manual_seed(seed: int) -> None:
    """Seeds the devices' generators. Programs call it whether or not there are any."""


def empty_cache() -> None:
    """Gives back the devices' unused memory, of which there is none."""


is_initialized = is_current_stream_capturing = is_available
manual_seed_all = manual_seed
