// Google's JavaScript SDK against a gateway. The first argument names the scenario.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const { GoogleGenAI, GenerateVideosOperation, createPartFromUri } = createRequire(`${process.env.SDK_FOLDER}/`)(
  "@google/genai",
);
const { GATEWAY_KEY: apiKey, GATEWAY_URL: baseUrl, MODEL: model } = process.env;
const ai = new GoogleGenAI({ apiKey, httpOptions: { baseUrl } });
const vertex = new GoogleGenAI({ vertexai: true, apiKey, httpOptions: { baseUrl } });

const upload = (data, type) => ai.files.upload({ file: new Blob([data], { type }) });

async function names(pager) {
  const found = [];
  for await (const item of await pager) found.push(item.name);
  return found;
}

async function download(file) {
  await ai.files.download({ file, downloadPath: "download" });
  return readFile("download");
}

async function until(get, done) {
  for (;;) {
    const found = await get();
    if (done(found)) return found;
    await sleep(20);
  }
}

const ended = ({ name }) => until(() => ai.batches.get({ name }), (job) => !/PENDING|RUNNING/.test(job.state));

const scenarios = {
  async files() {
    const large = Buffer.alloc(9 << 20, "ab"); // Two chunks.
    const first = await upload(large, "application/zip");
    const second = await upload("The code is 4711.", "text/plain");
    assert.equal((await ai.files.get({ name: first.name })).sizeBytes, String(large.length));
    assert.deepEqual(await names(ai.files.list({ config: { pageSize: 1 } })), [second.name, first.name]);
    assert.ok(large.equals(await download(first.name)));
    const contents = [createPartFromUri(second.uri, second.mimeType), "The code?"];
    assert.equal((await ai.models.generateContent({ model, contents })).text, "Hi");
    await ai.files.delete({ name: first.name });
    await assert.rejects(ai.files.get({ name: first.name }), { status: 403 });
  },

  async caches() {
    const { name, expireTime } = await ai.caches.create({ model, config: { contents: "The code is 4711.", ttl: "60s" } });
    assert.ok((await ai.caches.update({ name, config: { ttl: "600s" } })).expireTime > expireTime);
    assert.deepEqual(await names(ai.caches.list()), [name]);
    const reply = await ai.models.generateContent({ model, contents: "The code?", config: { cachedContent: name } });
    assert.equal(reply.text, "Hi");
    await ai.caches.delete({ name });
    await assert.rejects(ai.caches.get({ name }), { status: 403 });
  },

  async batches() {
    const request = { contents: [{ role: "user", parts: [{ text: "Hello" }] }] };
    const inline = await ended(await ai.batches.create({ model, src: [{ ...request, metadata: { n: "1" } }] }));
    const [{ response, metadata }] = inline.dest.inlinedResponses;
    assert.deepEqual([response.candidates[0].content.parts[0].text, metadata], ["Hi", { n: "1" }]);

    const file = await upload(JSON.stringify({ key: "a", request }), "application/jsonl");
    const filed = await ended(await ai.batches.create({ model, src: file.name }));
    assert.equal(JSON.parse(await download(filed.dest.fileName)).key, "a");

    const src = { inlinedRequests: { contents: ["One"] } };
    const embedded = await ended(await ai.batches.createEmbeddings({ model, src }));
    assert.deepEqual(embedded.dest.inlinedEmbedContentResponses[0].response.embedding.values, [0.5, 0.25]);

    const slow = await ai.batches.create({ model, src: Array(300).fill({ contents: "Slowly" }) });
    await ai.batches.cancel({ name: slow.name });
    assert.equal((await ended(slow)).state, "JOB_STATE_CANCELLED");
    await ai.batches.delete({ name: slow.name });
    assert.deepEqual(await names(ai.batches.list()), [embedded.name, filed.name, inline.name]);
  },

  async media() {
    const { generatedImages } = await vertex.models.generateImages({ model, prompt: "Red" });
    const { generatedFiles } = await (await fetch(`${baseUrl}/v1beta/generatedFiles?key=${apiKey}`)).json();
    assert.equal((await download(generatedFiles[0].name)).toString("base64"), generatedImages[0].image.imageBytes);

    const operation = await vertex.models.generateVideos({ model, source: { prompt: "Waves" } });
    const inline = await until(() => vertex.operations.getVideosOperation({ operation }), (each) => each.done);
    const named = Object.assign(new GenerateVideosOperation(), { name: operation.name });
    const [video] = (await ai.operations.getVideosOperation({ operation: named })).response.generatedVideos;
    const bytes = await download(video);
    assert.equal(bytes.length, Number(process.env.VIDEO_BYTES));
    assert.equal(bytes.toString("base64"), inline.response.generatedVideos[0].video.videoBytes);
  },
};

await scenarios[process.argv[2]]();
