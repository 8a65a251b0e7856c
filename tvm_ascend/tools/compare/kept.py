"""The nodes to list in a `--keep_dtype` file: ATC must also be told those that we keep unasked."""

from collections.abc import Sequence
from dataclasses import dataclass

from op_strategies.base.errors import AscendError, InternalError
from tvm_ascend.tools.compare.comparison import Comparer


@dataclass(frozen=True)
class Kept:
    nodes: tuple[str, ...]  # in the model's order
    in_part: tuple[str, ...]  # left out: some of their steps are in fp16, and naming them ends that


def kept_nodes(comparer: Comparer, asked: Sequence[str], all_nodes: Sequence[str]) -> Kept:
    """Naming the result compiles to the same program as naming `asked` alone."""
    program = comparer.probed(asked)
    listed = {*asked, *comparer.options.keep_fp32}
    unasked = [node for node in all_nodes if node in program.kept_fp32 and node not in listed]

    def changes_program(nodes: Sequence[str]) -> bool:
        try:
            return not comparer.probed({*listed, *nodes}).is_same_as(program)
        except InternalError:
            raise
        except AscendError:  # the chip cannot compute the rest of such a node in fp32
            return True

    def admit(nodes: Sequence[str]) -> None:
        if not nodes or not changes_program(nodes):
            listed.update(nodes)
        elif half := len(nodes) // 2:
            admit(nodes[:half])
            admit(nodes[half:])

    # Most nodes with a step in fp16 are set aside at once, to spare a search through them.
    whole = [node for node in unasked if node not in program.narrowed]
    admit(unasked if whole != unasked and not changes_program(unasked) else whole)
    nodes = dict.fromkeys(node for node in (*all_nodes, *sorted(listed)) if node in listed)
    return Kept(tuple(nodes), tuple(node for node in unasked if node not in listed))
