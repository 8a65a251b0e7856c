"""The types of the nodes that an edit has reached."""

import contextlib
import re
from collections.abc import Iterator, Sequence

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError, InternalError, internal_error
from op_strategies.prototype import describe
from relay_passes.custom import drafts
from relay_passes.custom.ordering import Fault, producers, topological
from relay_passes.ir import terms
from relay_passes.ir.conversion import emitted
from relay_passes.ir.opaque import unknown_type
from relay_passes.ir.terms import Term, infer, same_type
from relay_passes.ir.views import Node


def infer_node(node: Node) -> None:
    """Infer the types of a stale node and of the stale nodes before it."""

    def stale(each: Node) -> list[Node]:
        results = (tensor for graph in each._subgraphs.values() for tensor in graph.outputs)
        return [p for p in producers((*each.inputs, *results)) if p._stale and p is not each]

    for each in topological([node], stale) if node._stale else ():
        with blaming(each):
            _infer(each)
        each._stale = False


def operands_of(node: Node) -> list[relax.Expr | None]:
    for port, operand in enumerate(node._operands):
        if operand is not None and operand.op == terms.CUT:
            raise AscendError(drafts.unconnected(node, port))
    return [operand and operand.expr for operand in node._operands]


def is_outgrown(node: Node) -> bool:
    """Whether the node has no Relax that fits, and is built from its type and attributes."""
    if node._term.op == terms.DRAFT or node._first_types is None:
        return node._term.op == terms.DRAFT
    operands, types = operands_of(node), node._first_types[:-1]
    fits = [operand is None for operand in operands] == [ty is None for ty in types]
    if node._identity.inputs is None:
        if not fits:
            raise AscendError(f"it takes {len(types)} inputs")
        return False
    changed = [
        x
        for x, ty in zip(operands, types, strict=False)
        if ty is not None and x is not None and not same_type(x.ty, ty)
    ]
    if node._term.op == terms.OPAQUE:
        return not fits or node in node._model.edited or bool(changed)
    return not fits or not all(map(describe, changed))


def give_types(node: Node, types: Sequence[tvm.ir.Type]) -> None:
    """One for each output. A new node gets as many outputs."""
    if node._outputs and len(types) != len(node._outputs):
        raise AscendError(f"it has {len(types)} outputs, not {len(node._outputs)}")
    is_tuple = len(types) != 1 or isinstance(node._term.ty, tvm.ir.TupleType)
    if types:
        _retype(node._term, tvm.ir.TupleType(list(types)) if is_tuple else types[0])
    if types and not node._outputs:
        node._give_outputs()


def _infer(node: Node) -> None:
    term = node._term
    if term.op == terms.IF:
        if node._first_types is None:
            results = node._subgraphs["then_branch"].outputs
            give_types(node, [t._term.ty if t else unknown_type() for t in results])
    elif is_outgrown(node):
        _, value = emitted(lambda _: drafts.expression(node, operands_of(node)))
        give_types(node, _leaf_types(value.ty))
    elif node._first_types is not None:
        pairs = zip(operands_of(node), node._first_types, strict=False)
        if term.op == terms.MATCH_CAST or all(x is None or same_type(x.ty, ty) for x, ty in pairs):
            _retype(term, node._first_types[-1])
        else:
            value = term.operands()[0] if term.op == terms.BIND else term.current(typed=False)
            _retype(term, infer(value).ty)


def _retype(term: Term, ty: tvm.ir.Type) -> None:
    if not same_type(term.ty, ty):
        term.retype(ty)
        for item in (reader for reader in term.readers if reader.op == terms.ITEM):
            _retype(item, ty.fields[item.value.index])


def _leaf_types(ty: tvm.ir.Type) -> list[tvm.ir.Type]:
    if not isinstance(ty, tvm.ir.TupleType):
        return [ty]
    return [leaf for field in ty.fields for leaf in _leaf_types(field)]


def cause_of(conflict: Exception) -> str:
    """Without TVM's description of its operator."""
    cause = (str(conflict).strip().splitlines() or [type(conflict).__name__])[-1].rstrip(".")
    return re.sub(r"^In ir\.Op\(.*?support_level=\d+\), ", "", cause)


@contextlib.contextmanager
def blaming(node: Node) -> Iterator[None]:
    """TVM tells of a conflict by `ValueError` or `TypeError`. Only an edit can cause one."""
    is_edited = node._stale or node in node._model.edited
    conflicts = (AscendError, ValueError, TypeError, OverflowError) if is_edited else (AscendError,)
    try:
        yield
    except (Fault, InternalError, MemoryError):
        raise
    except Exception as error:
        if not isinstance(error, conflicts):
            raise internal_error(f"Inferring the types of {node}", error) from error
        if (cause := cause_of(error)).endswith("unconnected"):
            raise Fault(f"At {node}, {cause}.") from None
        shown = ", ".join(str(tensor.desc or "unknown") for tensor in node.inputs if tensor)
        raise Fault(f"There is a type conflict at {node}, with inputs {shown}: {cause}.") from error
