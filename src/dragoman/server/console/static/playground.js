// The playground's controls. Models' and users' text only ever becomes text nodes.
import { Lane, add } from "./lane.js";

const byId = (id) => document.getElementById(id);
const composer = byId("composer");
const { message, files } = composer.elements;
const settings = byId("settings").elements;
const { root, csrf } = composer.dataset;
const lanes = [...document.querySelectorAll(".lane")].map((element) => new Lane(element, root));
const attached = new Set();
let running = null;

const EXAMPLE_TOOL = {
  name: "get_weather",
  description: "The weather in a city",
  parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
};

function post(path, body, signal) {
  const headers = {
    "content-type": "application/json",
    "x-csrf-token": csrf,
    "x-dragoman-project": settings.project.value,
    "x-dragoman-tags": "source=playground",
  };
  return fetch(`${root}playground/${path}`, { method: "POST", headers, body: JSON.stringify(body), signal });
}

function readTools() {
  try {
    const tools = [JSON.parse(settings.tools.value)].flat();
    return tools.map((tool) => ({ type: "function", function: tool.function ?? tool }));
  } catch (error) {
    throw new Error(`The tools are not a JSON list of functions: ${error.message}`);
  }
}

// Returns what makes a request of a lane's messages, with the settings as they are now.
function readSettings() {
  const options = settings.tools.value.trim() ? { tools: readTools() } : {};
  for (const name of ["temperature", "max_completion_tokens"]) {
    if (settings[name].value) options[name] = Number(settings[name].value);
  }
  const system = settings.system.value.trim() ? [{ role: "system", content: settings.system.value }] : [];
  return (lane, messages) => ({ model: lane.model.value.trim(), messages: [...system, ...messages], ...options });
}

async function partOf(file) {
  if (!/^(image|audio|video)\/(?!svg)|pdf$/.test(file.type)) {
    try {
      const text = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
      return { type: "text", text: `${file.name}:\n${text}` };
    } catch {
      // It is not text, so it goes as it is.
    }
  }
  const url = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read`));
    reader.readAsDataURL(file);
  });
  if (file.type.startsWith("image/")) return { type: "image_url", image_url: { url } };
  return { type: "file", file: { filename: file.name, file_data: url } };
}

async function draft() {
  const text = message.value.trim();
  if (!attached.size) return text;
  return [...(await Promise.all([...attached].map(partOf))), ...(text ? [{ type: "text", text }] : [])];
}

function attach(chosen) {
  for (const file of chosen) attached.add(file);
  byId("attached").replaceChildren();
  for (const file of attached) {
    const chip = add(byId("attached"), "button", "badge text", `${file.name} ×`);
    Object.assign(chip, { type: "button", ariaLabel: `Remove ${file.name}` });
    chip.onclick = () => attached.delete(file) && attach([]);
  }
}

// Returns whether any of the lanes was answered.
async function run(asked, request, content, shown) {
  const { signal } = (running = new AbortController());
  const stream = { stream: true, stream_options: { include_usage: true } };
  const ask = (lane) => lane.ask(content, shown, (messages) => post("chat", { ...request(lane, messages), ...stream }, signal));
  byId("stop").hidden = false;
  byId("send").disabled = byId("clear").disabled = true;
  try {
    return (await Promise.all(asked.map(ask))).includes(true);
  } finally {
    running = null;
    byId("stop").hidden = true;
    byId("send").disabled = byId("clear").disabled = false;
  }
}

async function send() {
  const [request, content] = [readSettings(), await draft()];
  const asked = lanes.filter((lane) => !lane.element.hidden && (content || lane.results.size));
  if (running || !asked.length) return;
  const [text, sent] = [message.value, [...attached]];
  message.value = "";
  attached.clear();
  attach([]);
  const shown = [...sent.map((file) => `[${file.name}]`), text].join("\n").trim();
  if (!(await run(asked, request, content, shown)) && !message.value) {
    message.value = text; // Ready for another try.
    attach(sent);
  }
}

async function showCode(lane) {
  let messages = lane.messages(await draft());
  if (messages.at(-1)?.role === "assistant") messages = messages.slice(0, -1);
  const response = await post("code", readSettings()(lane, messages.length ? messages : lane.messages("Hello")));
  const programs = await response.json();
  if (!response.ok) throw new Error(programs.error.message);
  const choice = byId("code").querySelector("select");
  choice.onchange = () => (byId("code").querySelector("pre").textContent = programs[choice.value]);
  choice.onchange();
  byId("code").showModal();
}

async function reporting(work) {
  byId("problem").hidden = true;
  try {
    await work();
  } catch (error) {
    Object.assign(byId("problem"), { textContent: error.message, hidden: false });
  }
}

const isSend = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing;

composer.onsubmit = (event) => {
  event.preventDefault();
  reporting(send);
};
message.onkeydown = (event) => {
  if (isSend(event)) composer.onsubmit(event);
};
message.onpaste = (event) => attach(event.clipboardData.files);
files.onchange = () => {
  attach(files.files);
  files.value = "";
};
byId("settings").onsubmit = (event) => event.preventDefault();
byId("attach").onclick = () => files.click();
byId("stop").onclick = () => running?.abort();
byId("clear").onclick = () => lanes.forEach((lane) => lane.clear());
byId("example").onclick = () => (settings.tools.value = JSON.stringify([EXAMPLE_TOOL], null, 2));
byId("compare").onclick = ({ target }) => {
  lanes[1].element.hidden = !lanes[1].element.hidden;
  target.ariaPressed = !lanes[1].element.hidden;
};
for (const lane of lanes) {
  lane.element.querySelector("[data-code]").onclick = () => reporting(() => showCode(lane));
  lane.turns.onkeydown = (event) => {
    if (!isSend(event) || !event.target.matches("input") || running) return;
    const unanswered = [...lane.results.values()].find((field) => !field.value && field !== event.target);
    if (unanswered) unanswered.focus();
    else reporting(() => run([lane], readSettings(), "", ""));
  };
  // Browsers offer only the models that match the field's text.
  lane.model.onfocus = () => {
    lane.model.placeholder = lane.model.value || lane.model.placeholder;
    lane.model.value = "";
  };
  lane.model.onblur = () => (lane.model.value ||= lane.model.placeholder);
}
