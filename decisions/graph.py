"""From a task's portable model to an ONNX graph, with the strings that torch cannot hold."""

import json
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn
from torch.export import Dim

from ..proto.errors import BractError
from ..tasks.portable import TEXTS, Portable

_OPSET, _ML = 18, "ai.onnx.ml"
_PROBABILITIES = "probabilities"


class _Module(nn.Module):
    def __init__(self, portable: Portable) -> None:
        super().__init__()
        self.model, self._function, self._names = portable.model, portable.function, [*portable.inputs]

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self._function(**dict(zip(self._names, inputs, strict=True)))


def graph_of(portable: Portable, about: Mapping[str, Any]) -> onnx.ModelProto:
    model = _traced(portable)
    if TEXTS in portable.inputs and portable.vocabulary:
        _take_strings(model, [*portable.vocabulary])
    if portable.classes:
        _give_labels(model, [*portable.classes])
    for node in model.graph.node:  # they hold stack traces, with this machine's paths
        del node.metadata_props[:]
    notes = {**about, **portable.about, **({"classes": [*portable.classes]} if portable.classes else {})}
    helper.set_model_props(model, {key: json.dumps(value, ensure_ascii=False) for key, value in notes.items()})
    onnx.checker.check_model(model, full_check=True)
    return model


def _traced(portable: Portable) -> onnx.ModelProto:
    free = [{0: Dim.DYNAMIC} | dict.fromkeys(portable.free.get(name, ()), Dim.AUTO) for name in portable.inputs]
    try:
        with _quiet(), torch.no_grad():
            program = torch.onnx.export(
                _Module(portable).eval(),
                ([*portable.inputs.values()],),
                dynamic_shapes=(free,),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = error.__cause__ or error
        reason = (str(cause).strip() or type(cause).__name__).splitlines()[0].rstrip(".")
        raise BractError(
            f"torch cannot write this model as ONNX: {reason:.300}.",
            "Its `forward` and the task's `prepare` must not branch on a tensor's values, or leave torch.",
        ) from None
    assert program
    graph: Any = program.model.graph
    program.rename_axes({graph.inputs[0].shape[0]: "rows"})
    for value in (value for node in graph.all_nodes() for value in node.outputs):
        value.name = f"torch_{value.name}"  # else an input called `mean` would clash with a step of that name
    names = [*portable.inputs, _PROBABILITIES if portable.classes else portable.output]
    for value, name in zip([*graph.inputs, *graph.outputs], names, strict=True):
        value.name = name
    model: onnx.ModelProto = program.model_proto
    for rows in model.graph.output[0].type.tensor_type.shape.dim[:1]:
        rows.dim_param = "rows"
    return model


def _take_strings(model: onnx.ModelProto, vocabulary: list[str]) -> None:
    graph, places = model.graph, f"bract_{TEXTS}"
    for node in graph.node:
        node.input[:] = [places if name == TEXTS else name for name in node.input]
    next(each for each in graph.input if each.name == TEXTS).type.tensor_type.elem_type = TensorProto.STRING
    lookup: dict[str, Any] = {"keys_strings": vocabulary, "values_int64s": range(len(vocabulary)), "default_int64": -1}
    graph.node.insert(0, helper.make_node("LabelEncoder", [TEXTS], [places], domain=_ML, **lookup))
    model.opset_import.append(helper.make_opsetid(_ML, 2))


def _give_labels(model: onnx.ModelProto, classes: list[str]) -> None:
    graph = model.graph
    graph.initializer.append(numpy_helper.from_array(np.array(classes, object), "bract_classes"))
    graph.node.append(helper.make_node("ArgMax", [_PROBABILITIES], ["bract_best"], axis=1, keepdims=0))
    graph.node.append(helper.make_node("Gather", ["bract_classes", "bract_best"], ["label"]))
    graph.output.insert(0, helper.make_tensor_value_info("label", TensorProto.STRING, ["rows"]))


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own affairs."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
