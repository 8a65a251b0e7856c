"""`tvm-ascend env`."""

from tvm_ascend.cli.terminal import remark


def command() -> None:
    """Print the settings that stand in for CANN's in a shell: eval "$(tvm-ascend env)"."""
    from tvm_ascend.cann import home

    if toolkit := home.real_toolkit():
        remark(
            f"Warning: a CANN toolkit is set up at {toolkit!r}. In this shell, tvm-ascend's "
            "headers and its module `ge` take the place of the toolkit's."
        )
    print(home.settings(home.install()), end="")
