"""Gemini's request and reply objects, with every field filled in."""

from tests.support.media import ENCODED

BLOB = {"mimeType": "image/png", "data": ENCODED}
CLIP = {"mimeType": "video/mp4", "data": "AAAA"}
LINK = {"fileUri": "https://example.com/a.png", "mimeType": "image/png"}
CALL = {"name": "weather", "args": {"city": "Oslo"}, "id": "c1"}
RESULT = {"name": "weather", "response": {"sky": "clear"}, "id": "c1"}


def asked(*parts, said=()):
    turns = [
        {"role": "user", "parts": [{"text": "Hello"}]},
        {"role": "model", "parts": [{"text": "Hi"}, *said]},
    ]
    return {"contents": [*turns, {"role": "user", "parts": [*parts, {"text": "Go on"}]}]}


def answered(**fields):
    return asked({"functionResponse": RESULT | fields}, said=[{"functionCall": CALL}])


def clipped(**fields):
    return asked({"inlineData": CLIP, **fields})


def guarded(category="HARASSMENT", threshold="BLOCK_NONE", **fields):
    setting = {"category": f"HARM_CATEGORY_{category}", "threshold": threshold, **fields}
    return asked() | {"safetySettings": [setting]}


_TRANSCRIPT = {"text": "Hi", "speakerLabel": "A", "words": [{"word": "Hi"}]}
_CATEGORIES = ("HATE_SPEECH", "SEXUALLY_EXPLICIT", "DANGEROUS_CONTENT", "CIVIC_INTEGRITY", "JAILBREAK")
# Each request, and the same without the thing that it adds.
REQUESTS = {
    "inlineData": (asked({"inlineData": BLOB}), asked()),
    "inlineData.displayName": (
        asked({"inlineData": BLOB | {"displayName": "a"}}),
        asked({"inlineData": BLOB}),
    ),
    "fileData": (asked({"fileData": LINK}), asked()),
    "fileData.displayName": (asked({"fileData": LINK | {"displayName": "a"}}), asked({"fileData": LINK})),
    "functionResponse": (answered(), asked()),
    "functionResponse.parts": (answered(parts=[{"inlineData": BLOB}]), answered()),
    "scheduling": (answered(scheduling="SILENT"), answered()),
    "willContinue": (answered(willContinue=True), answered()),
    "executableCode": (
        asked(said=[{"executableCode": {"language": "PYTHON", "code": "1", "id": "x"}}]),
        asked(),
    ),
    "codeExecutionResult": (
        asked(said=[{"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "1", "id": "x"}}]),
        asked(),
    ),
    "toolCall": (asked(said=[{"toolCall": {"toolType": "GOOGLE_SEARCH_WEB", "id": "s"}}]), asked()),
    "toolResponse": (asked(said=[{"toolResponse": {"toolType": "GOOGLE_SEARCH_WEB", "id": "s"}}]), asked()),
    "thought": (asked(said=[{"text": "Hm", "thought": True}]), asked()),
    "thoughtSignature": (
        asked(said=[{"text": "So", "thoughtSignature": "QUJD"}]),
        asked(said=[{"text": "So"}]),
    ),
    "offsets": (clipped(videoMetadata={"startOffset": "1s", "endOffset": "2s"}), clipped()),
    "fps": (clipped(videoMetadata={"fps": 2}), clipped()),
    "mediaResolution": (clipped(mediaResolution={"level": "MEDIA_RESOLUTION_LOW"}), clipped()),
    **{value: (clipped(mediaProcessing=value), clipped()) for value in ("STATIC", "AGENTIC")},
    "partMetadata": (asked({"text": "A", "partMetadata": {"page": 1}}), asked({"text": "A"})),
    "audioTranscription": (
        asked(said=[{"text": "A", "audioTranscription": _TRANSCRIPT}]),
        asked(said=[{"text": "A"}]),
    ),
    **{
        value: (guarded(threshold="BLOCK_ONLY_HIGH", method=value), asked())
        for value in ("SEVERITY", "PROBABILITY")
    },
    **{value: (guarded(value, "BLOCK_LOW_AND_ABOVE"), asked()) for value in _CATEGORIES},
    "BLOCK_MEDIUM_AND_ABOVE": (guarded(threshold="BLOCK_MEDIUM_AND_ABOVE"), asked()),
}

RATINGS = [
    {"category": "HARM_CATEGORY_HARASSMENT", "probability": "NEGLIGIBLE"},
    {"category": "HARM_CATEGORY_HATE_SPEECH", "probability": "LOW"},
    {"category": "HARM_CATEGORY_SEXUALLY_EXPLICIT", "probability": "MEDIUM"},
    {"category": "HARM_CATEGORY_DANGEROUS_CONTENT", "probability": "HIGH", "blocked": True},
]
_TOKEN = {"token": "OK", "tokenId": 7, "logProbability": -0.5}
_MODALITIES = ("MODALITY_UNSPECIFIED", "TEXT", "IMAGE", "VIDEO", "AUDIO", "DOCUMENT")
_TEXT = [{"modality": "TEXT", "tokenCount": 2}]
USAGE = {
    "promptTokenCount": 12,
    "cachedContentTokenCount": 2,
    "candidatesTokenCount": 2,
    "thoughtsTokenCount": 3,
    "toolUsePromptTokenCount": 2,
    "totalTokenCount": 19,
    "promptTokensDetails": [{"modality": name, "tokenCount": 2} for name in _MODALITIES],
    "cacheTokensDetails": _TEXT,
    "candidatesTokensDetails": _TEXT,
    "toolUsePromptTokensDetails": _TEXT,
    "serviceTier": "standard",
    "trafficType": "ON_DEMAND",
}
_SOURCE = {"uri": "https://example.com", "title": "Example"}
CANDIDATE = {
    "content": {"role": "model", "parts": [{"text": "OK"}]},
    "finishReason": "STOP",
    "finishMessage": "Done",
    "index": 0,
    "safetyRatings": RATINGS,
    "citationMetadata": {
        "citationSources": [{"startIndex": 1, "endIndex": 2, "uri": "https://example.com", "license": "mit"}]
    },
    "groundingMetadata": {
        "webSearchQueries": ["ok"],
        "imageSearchQueries": ["ok"],
        "groundingChunks": [{kind: _SOURCE} for kind in ("web", "retrievedContext", "maps", "image")],
        "groundingSupports": [
            {
                "segment": {"endIndex": 2, "text": "OK"},
                "groundingChunkIndices": [0],
                "confidenceScores": [0.5],
                "renderedParts": [0],
            }
        ],
        "searchEntryPoint": {"renderedContent": "<p>", "sdkBlob": "QUJD"},
        "retrievalMetadata": {"googleSearchDynamicRetrievalScore": 0.5},
        "googleMapsWidgetContextToken": "token",
    },
    "urlContextMetadata": {
        "urlMetadata": [
            {"retrievedUrl": "https://example.com", "urlRetrievalStatus": "URL_RETRIEVAL_STATUS_SUCCESS"}
        ]
    },
    "logprobsResult": {
        "chosenCandidates": [_TOKEN],
        "topCandidates": [{"candidates": [_TOKEN]}],
        "logProbabilitySum": -0.5,
    },
    "avgLogprobs": -0.5,
    "tokenCount": 2,
}


def reply(candidate=CANDIDATE, **usage):
    return {
        "candidates": [candidate],
        "usageMetadata": USAGE | usage,
        "modelVersion": "m",
        "responseId": "r1",
        "modelStatus": {"modelStage": "LEGACY", "retirementTime": "2030-01-01T00:00:00Z", "message": "Old"},
    }


def blocked(reason):
    return {
        "promptFeedback": {"blockReason": reason, "safetyRatings": RATINGS},
        "usageMetadata": {"promptTokenCount": 5, "totalTokenCount": 5},
        "modelVersion": "m",
        "responseId": "r1",
    }
