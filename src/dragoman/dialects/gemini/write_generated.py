"""Predictions, video operations and generated files, for clients."""

from collections.abc import Sequence

from dragoman.core.files import File
from dragoman.core.generated import INVALID_ARGUMENT, Images, Operation
from dragoman.dialects.common.media import write_base64
from dragoman.dialects.common.sides import Document
from dragoman.dialects.gemini.wire import NAME

_RESPONSE_TYPE = "type.googleapis.com/google.ai.generativelanguage.v1beta.PredictLongRunningResponse"
_STATES = {"active": "GENERATED", "failed": "FAILED"}


def write_predictions(images: Images, files: Sequence[File | None]) -> Document:
    predictions = []
    for sample, file in zip(images.samples, files, strict=True):
        prediction = {
            "bytesBase64Encoded": sample.data and write_base64(sample.data),
            "mimeType": sample.media_type,
            "prompt": sample.prompt,
            "raiFilteredReason": sample.refusal,
            "generatedFile": file and f"generatedFiles/{file.name}",
        }
        native = sample.native if images.dialect == NAME else {}
        predictions.append(native | {name: value for name, value in prediction.items() if value})
    return {"predictions": predictions + (images.notes if images.dialect == NAME else [])}


def write_generated_file(file: File) -> Document:
    document = {
        "name": f"generatedFiles/{file.name}",
        "mimeType": file.media_type,
        "state": _STATES.get(file.state, "GENERATING"),
        "error": file.error and {"code": INVALID_ARGUMENT, "message": file.error},
    }
    return {name: value for name, value in document.items() if value}


def write_operation(operation: Operation, videos: list[Document], vertex: bool = False) -> Document:
    """`videos` describe the outcome's files. Vertex AI puts them elsewhere."""
    document: Document = {
        "name": f"models/{operation.model}/operations/{operation.id}",
        "metadata": {"generatedFiles": [f"generatedFiles/{name}" for name in operation.order.files]},
        "done": operation.outcome is not None,
    }
    if (outcome := operation.outcome) is None:
        return document
    if outcome.error:
        return document | {"error": outcome.error}
    made: Document = {}
    if videos:
        made = {"videos": videos} if vertex else {"generatedSamples": [{"video": each} for each in videos]}
    if outcome.refusals:
        made |= {"raiMediaFilteredCount": len(outcome.refusals), "raiMediaFilteredReasons": outcome.refusals}
    return document | {
        "response": made if vertex else {"@type": _RESPONSE_TYPE, "generateVideoResponse": made}
    }
