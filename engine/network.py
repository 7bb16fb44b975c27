"""A network that was written in torch, run by ONNX Runtime."""

from pathlib import Path

import onnxruntime

from engine.arrays import Array, Floats


class Network:
    """One thread, since a worker answers one request at a time and the graphs are small."""

    def __init__(self, file: Path, *, one_shape: bool) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # Where shapes vary, a memory plan for each, and room for the largest, would be kept for good.
        options.enable_mem_pattern = options.enable_cpu_mem_arena = one_shape
        self._session = onnxruntime.InferenceSession(file.read_bytes(), options, ["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [node.name for node in self._session.get_outputs()]

    def __call__(self, **inputs: Array) -> list[Floats]:
        """Run on named inputs. Export drops those that a variant of a model does not read."""
        outputs: list[Floats] = self._session.run(
            self._outputs, {name: inputs[name] for name in self._inputs}
        )
        return outputs
