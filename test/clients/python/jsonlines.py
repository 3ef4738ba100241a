"""The worker's side of the test bed's protocol: a line of JSON in, a line out."""

import json
import os
import sys
import traceback
from collections.abc import Callable


def serve(*operations: Callable[..., object]) -> None:
    """Answers requests for the operations, by name, until the input closes."""
    by_name = {operation.__name__: operation for operation in operations}
    # Native libraries log to standard output, which would corrupt the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin.buffer:
        request = json.loads(line)
        try:
            result = by_name[request["operation"]](**request["arguments"])
            answer = json.dumps({"id": request["id"], "result": result}, allow_nan=False)
        except Exception as error:
            traceback.print_exc()
            answer = json.dumps({"id": request["id"], "error": f"{type(error).__name__}: {error}"})
        print(answer, file=answers, flush=True)
