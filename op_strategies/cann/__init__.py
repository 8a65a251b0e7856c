"""The vendor's operators as forms of ours. Each `Cann` here is a field of one operator's record.

The prototypes, and what each ONNX operator becomes, are those of Huawei's hicann/ops-math and
hicann/ops-nn (their `op_graph` and `framework` folders).
"""
