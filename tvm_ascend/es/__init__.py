"""Eager Style: build a graph by calling operators as functions. See `GraphBuilder`."""

from tvm_ascend.es.builder import GraphBuilder as GraphBuilder
from tvm_ascend.es.builder import TensorHolder as TensorHolder
from tvm_ascend.es.builder import TensorLike as TensorLike
from tvm_ascend.es.builtin import *  # noqa: F403
from tvm_ascend.es.graph import Graph as Graph
from tvm_ascend.es.graph import load as load
