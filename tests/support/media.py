"""A provider of images and video, in Google's form and OpenAI's."""

import base64
import io

from PIL import Image

from tests.support.provider import Answer, whole
from tests.support.waiting import eventually

VIDEO = bytes(range(256)) * 10_000  # More than one segment.
PROMPT = {"instances": [{"prompt": "A lighthouse"}]}


def png(colour):
    output = io.BytesIO()
    Image.new("RGB", (4, 4), colour).save(output, "PNG")
    return output.getvalue()


PICTURE = png("red")
ENCODED = base64.b64encode(PICTURE).decode()


class MediaProvider:
    """Videos stay unfinished until `ready` is set."""

    def __init__(self, provider, ready=True, address=None):
        self.provider, self.ready = provider, ready
        self.address = address or f"{provider.url}/v1beta/files/made:download?alt=media"
        self.result = {"generatedSamples": [{"video": {"uri": self.address}}]}
        self.error = None
        self.content = Answer([VIDEO])
        provider.answer(self._answer)

    @property
    def orders(self):
        return [seen for seen in self.provider.seen if seen.raw and "fetchPredict" not in seen.path]

    def _answer(self, seen):
        path, name = seen.path, "models/veo/operations/upstream"
        if path.endswith(":predict"):
            count = seen.body["parameters"].get("sampleCount", 4)
            return whole({"predictions": [{"bytesBase64Encoded": ENCODED, "mimeType": "image/png"}] * count})
        if "/images/" in path:
            usage = {"input_tokens": 10, "output_tokens": 1000}
            return whole({"created": 1, "data": [{"b64_json": ENCODED}] * seen.body["n"], "usage": usage})
        if path.endswith(":predictLongRunning") or (path.endswith(name) and not self.ready):
            return whole({"name": name})
        if path.endswith(name):
            ending = (
                {"error": self.error} if self.error else {"response": {"generateVideoResponse": self.result}}
            )
            return whole({"name": name, "done": True, **ending})
        if path.endswith(":fetchPredictOperation"):
            videos = [{"bytesBase64Encoded": base64.b64encode(VIDEO).decode(), "mimeType": "video/mp4"}]
            return whole({"name": seen.body["operationName"], "done": True, "response": {"videos": videos}})
        if path.endswith("/videos") or (path.endswith("/video_1") and not self.ready):
            return whole({"id": "video_1", "status": "queued"})
        if path.endswith("/video_1"):
            status = "failed" if self.error else "completed"
            return whole(
                {"id": "video_1", "status": status, "error": self.error and {**self.error, "code": "x"}}
            )
        return self.content


def finished(gateway, name, key=None):
    return eventually(lambda: (found := gateway.get(f"/v1beta/{name}", key=key).json)["done"] and found)
