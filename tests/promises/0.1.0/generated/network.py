"""The network of network.c and network.cc, in Python."""

import math
import sys

import numpy as np

from tvm_ascend import es


def weights(*shape):
    return ((np.arange(math.prod(shape)) * 7 % 11 - 5) / 16).astype("float32").reshape(shape)


def network() -> es.Graph:
    builder = es.GraphBuilder("classifier")
    image = builder.input("image", (1, 3, 8, 8))
    features = es.Conv(image * 0.5, weights(8, 3, 3, 3), pads=(1, 1, 1, 1))
    pooled = es.ReduceMean(es.Relu(features), axes=(2, 3), keepdims=0)
    value, gate = es.Split(pooled, split=(4, 4), axis=1)
    return builder.build({"scores": es.Softmax((value * es.Sigmoid(gate)) @ weights(4, 10))})


if __name__ == "__main__":
    network().save(sys.argv[1] if len(sys.argv) > 1 else "network.json")
