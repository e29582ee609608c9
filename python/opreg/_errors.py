"""What a call can raise, besides TypeError and MemoryError."""


class Error(Exception):
    """A bad model, option or input. The message names the cause, and the model stays usable."""


class Cancelled(Error):
    """The run's Cancellation was requested."""


class DeadlineExceeded(Error, TimeoutError):
    """The run's timeout passed."""


class MemoryLimitExceeded(Error):
    """The run would have taken the model over its memory_limit."""


class DeviceOutOfMemory(Error):
    """A GPU has too little memory left."""


class DeviceFailed(Error):
    """A GPU can do no more work in this process. Later runs go to the model's other devices."""
