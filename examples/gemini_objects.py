"""Gemini's files, caches, batches and grounded answers, on the embedded models.

Start `dragoman serve`, then run this with DRAGOMAN_ADMIN_KEY set. It needs `pip install google-genai`.
"""

import io
import json
import os
import time
from urllib.request import Request, urlopen

from google import genai

URL = os.environ.get("DRAGOMAN_URL", "http://127.0.0.1:8400")
KEY = os.environ["DRAGOMAN_ADMIN_KEY"]
PASSAGES = {
    "history": "The Skerry lighthouse was built in 1874 by Ada Voss.",
    "lamp": "Its lamp flashes twice every ten seconds.",
    "visits": "The ferry leaves the harbour at nine on Saturdays.",
}

client = genai.Client(api_key=KEY, http_options={"base_url": URL})

text = "\n".join(PASSAGES.values())
document = client.files.upload(file=io.BytesIO(text.encode()), config={"mime_type": "text/plain"})
print(f"Uploaded {document.name}")

cache = client.caches.create(model="local/chat", config={"contents": [document], "ttl": "600s"})
reply = client.models.generate_content(
    model="local/chat",
    contents="In what year was the lighthouse built?",
    config={"cached_content": cache.name, "temperature": 0, "max_output_tokens": 60},
)
print(f"From {cache.name}: {reply.text}")

texts = [f"Entry {number} in the keeper's log" for number in range(1000)]
batch = client.batches.create_embeddings(model="local/embed", src={"inlined_requests": {"contents": texts}})
while not batch.done:
    time.sleep(0.5)
    batch = client.batches.get(name=batch.name)
vectors = [each.response.embedding.values for each in batch.dest.inlined_embed_content_responses]
print(f"Embedded {len(vectors)} texts in {len(vectors[0])} dimensions")

# The SDK has no method for generateAnswer.
question = {
    "contents": [{"parts": [{"text": "Who built the Skerry lighthouse?"}]}],
    "answerStyle": "ABSTRACTIVE",
    "temperature": 0,
    "inlinePassages": {
        "passages": [{"id": id, "content": {"parts": [{"text": text}]}} for id, text in PASSAGES.items()]
    },
}
request = Request(
    f"{URL}/v1beta/models/aqa:generateAnswer", json.dumps(question).encode(), {"x-goog-api-key": KEY}
)
with urlopen(request) as response:
    grounded = json.load(response)
answer = grounded["answer"]
sources = [
    each["sourceId"]["groundingPassage"]["passageId"] for each in answer.get("groundingAttributions", [])
]
print(f"Grounded answer: {answer['content']['parts'][0]['text']}")
print(f"Sources: {', '.join(sources)}; answerable: {grounded['answerableProbability']:.2f}")
