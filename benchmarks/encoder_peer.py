"""Times sentence-transformers for `benchmarks.encoder`, which runs this in a process of its own.

    python -m benchmarks.encoder_peer installed|quantised FOLDER THREADS

Each line of standard input is a JSON list of texts, and is answered with the seconds they took.
"""

import json
import os
import sys
import tempfile
from functools import partial
from typing import Any

from benchmarks.common import timed

PROMPT = "query: "


def quantised(folder: str, threads: int, scratch: str) -> Any:
    """As its manual does it, with the setting for processors that have VNNI."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from sentence_transformers import SentenceTransformer, export_dynamic_quantized_onnx_model

    exported = SentenceTransformer(folder, backend="onnx", device="cpu")
    exported.save_pretrained(scratch)
    export_dynamic_quantized_onnx_model(exported, "avx512_vnni", scratch)
    session = onnxruntime.SessionOptions()
    session.intra_op_num_threads = threads
    options = {"file_name": "onnx/model_qint8_avx512_vnni.onnx", "session_options": session}
    return SentenceTransformer(scratch, backend="onnx", device="cpu", model_kwargs=options)


def main() -> None:
    import torch
    from sentence_transformers import SentenceTransformer

    kind, folder, threads = sys.argv[1], sys.argv[2], int(sys.argv[3])
    answers, sys.stdout = sys.stdout, sys.stderr  # The exporter prints.
    # Beside ONNX Runtime's threads, PyTorch's idle ones spin and slow it by a third.
    torch.set_num_threads(threads if kind == "installed" else 1)
    with tempfile.TemporaryDirectory() as scratch:
        if kind == "installed":
            model, batch_sizes = SentenceTransformer(folder, device="cpu"), [32]
        else:
            model, batch_sizes = quantised(folder, threads, scratch), [8, 32]
        for line in sys.stdin:
            encode = partial(model.encode, json.loads(line), prompt=PROMPT)
            seconds = min(timed(partial(encode, batch_size=size))[0] for size in batch_sizes)
            print(seconds, file=answers, flush=True)


if __name__ == "__main__":
    main()
