"""Which of PyTorch's back ends are present (none), and their switches, which programs set without asking."""

from rushlight.lazy import submodule_loader

__getattr__ = submodule_loader(__name__)
