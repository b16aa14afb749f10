// One model's side of the playground: its own history, and the replies as they stream in.

export function add(parent, tag, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data:"))) {
      const data = line.slice(5).trim();
      if (data && data !== "[DONE]") yield JSON.parse(data);
    }
  }
}

export class Lane {
  history = [];
  results = new Map(); // The id of each unanswered tool call, and the field for its result.

  constructor(element, root) {
    this.element = element;
    this.root = root;
    this.model = element.querySelector("input");
    this.turns = element.querySelector(".turns");
  }

  clear() {
    this.history = [];
    this.results.clear();
    this.turns.replaceChildren();
  }

  // The history as the next call would have it.
  messages(content) {
    const results = [...this.results].map(([id, field]) => ({ role: "tool", tool_call_id: id, content: field.value }));
    return [...this.history, ...results, ...(content ? [{ role: "user", content }] : [])];
  }

  // `post` sends messages and gives the response. Returns whether the exchange joined the history.
  async ask(content, shown, post) {
    if (shown) add(this.turns, "div", "turn user", shown);
    const messages = this.messages(content);
    const turn = add(this.turns, "div", "turn assistant");
    const reply = { role: "assistant", content: "" };
    let id;
    turn.ariaBusy = "true";
    this.turns.scrollTop = this.turns.scrollHeight;
    try {
      const response = await post(messages);
      id = response.headers.get("x-request-id");
      if (!response.ok) throw new Error((await response.json()).error.message);
      await this.read(response, reply, turn);
    } catch (error) {
      const stopped = error.name === "AbortError";
      add(turn, "p", stopped ? "muted" : "notice bad", stopped ? "Stopped." : error.message);
      delete reply.tool_calls; // They may be cut off.
    }
    const answered = Boolean(reply.content || reply.tool_calls);
    if (answered) {
      this.history = [...messages, reply];
      this.results.forEach((field) => (field.disabled = true));
      this.results.clear();
      reply.tool_calls?.forEach((call) => this.showCall(call, turn));
    }
    turn.ariaBusy = "false";
    if (id) await this.showReceipt(id, turn);
    this.turns.scrollTop = this.turns.scrollHeight;
    return answered;
  }

  async read(response, reply, turn) {
    const thinking = add(turn, "div", "thinking");
    const text = add(turn, "div", "text");
    const calls = new Map();
    for await (const event of events(response)) {
      if (event.error) throw new Error(event.error.message);
      const { delta = {}, finish_reason: finish } = event.choices?.[0] ?? {};
      const following = this.turns.scrollHeight - this.turns.scrollTop - this.turns.clientHeight < 40;
      const words = delta.content ?? delta.refusal ?? "";
      const thought = delta.reasoning_content ?? delta.reasoning;
      reply.content += words;
      if (words) text.append(words);
      if (thought) thinking.append(thought);
      for (const piece of delta.tool_calls ?? []) {
        const call = calls.get(piece.index) ?? { id: piece.id, type: "function", function: { name: "", arguments: "" } };
        call.function.name ||= piece.function?.name ?? "";
        call.function.arguments += piece.function?.arguments ?? "";
        reply.tool_calls = [...calls.set(piece.index, call).values()];
      }
      if (finish && !["stop", "tool_calls"].includes(finish)) add(turn, "span", "badge warn", `ended: ${finish}`);
      if (following) this.turns.scrollTop = this.turns.scrollHeight;
    }
  }

  showCall(call, turn) {
    const label = add(turn, "label", "call");
    add(label, "span", "mono", `${call.function.name}(${call.function.arguments})`);
    const field = add(label, "input", "");
    field.placeholder = "Type the tool's result, then Enter";
    this.results.set(call.id, field);
  }

  async showReceipt(id, turn) {
    const response = await fetch(`${this.root}playground/receipts/${id}`).catch(() => null);
    if (!response?.ok || response.redirected) return;
    const { body } = new DOMParser().parseFromString(await response.text(), "text/html");
    const link = add(turn, "a", "receipt", body.textContent.trim());
    Object.assign(link, { href: `${this.root}requests/${id}`, target: "_blank" });
  }
}
