"""What one model at one provider can do. The values come from the catalogue's data."""

from typing import Literal

from msgspec import Struct

from dragoman.core.requests import EFFORTS, Effort, Reasoning

Feature = Literal[
    # Input
    "image",
    "audio",
    "video",
    "pdf",
    "text_file",
    "file",
    "image_url",
    "file_url",
    "audio_url",
    "result_media",
    "developer_role",
    "late_system",
    "prefill",
    # Tools
    "tools",
    "tool_choice",
    "tool_choice_none",
    "named_tool_choice",
    "parallel_tool_calls",
    "custom_tools",
    "web_search",
    "code_execution",
    "url_context",
    "hosted_with_tools",
    # Output
    "json_mode",
    "schema",
    "schema_with_tools",
    "any_root_schema",
    "schema_without_strict",
    "candidates",
    "streamed_candidates",
    "logprobs",
    "streamed_logprobs",
    "streamed_tool_logprobs",
    "stop",
    "image_output",
    "audio_output",
    # Hints
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "reasoning",
    "service_tier",
    "cache_control",
    "user",
    # Protocol
    "stream_options",
    "count_tokens",
    "file_upload",
    "context_cache",
    "cache_key",
    "dimensions",
    "truncation",
    "moderation",
]


class Profile(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    has: frozenset[Feature] = frozenset()
    # Known to be missing. A feature in neither set is left for the provider to judge, if the client
    # asked for it in the provider's own dialect.
    lacks: frozenset[Feature] = frozenset()
    medium: Literal["image", "video"] | None = None  # What it generates in the place of text.
    # Whose signatures this model verifies.
    issuer: str = ""
    # Standard field -> this provider's name for it.
    renames: dict[str, str] = {}
    context_window: int | None = None
    max_output_tokens: int | None = None
    min_output_tokens: int = 1
    # A call that searches is billed as one search, however many queries it makes.
    one_search_per_call: bool = False
    regional_factor: float = 1.0  # On the price of tokens, for work that is kept within one region.
    cache_storage_per_million: float | None = None  # Dollars an hour. The price list has no such rate.
    max_image_tokens: int = 16384
    max_stop_sequences: int | None = None
    refuses_blank_stop: bool = False
    max_temperature: float = 2.0
    # Sampling values that the model uses when a request gives none.
    defaults: dict[str, int | float] = {}
    max_embedding_inputs: int = 2048
    efforts: tuple[Effort, ...] = ()  # Empty: any.
    thinking_control: Literal["either", "budget", "level"] = "either"
    thinking_budget: tuple[int, int] | None = None
    thinking_can_stop: bool = True
    thinking_off: Literal["", "disabled", "between_tools"] = ""  # Claude's word for it, where that is known.
    # It refuses temperature and top_p while it reasons.
    sampling_needs_no_reasoning: bool = False
    tools_need_no_reasoning: bool = False  # Except in `tools_dialect`.
    reasons_unasked: bool | None = None  # None: not known.
    # Another of the provider's dialects, for requests whose tools it refuses in this one.
    tools_dialect: str = ""
    search_tool: str = ""  # The type of the tool that searches the web, if it is not Chat's own option.
    max_user_length: int | None = None
    states_cost: bool = False  # Its usage says what it charged.
    images_are_inline: bool = False  # It refuses to be asked for them in base64.
    # The message field in which earlier reasoning goes back, if it can.
    reasoning_field: Literal["", "reasoning", "reasoning_content", "either"] = ""
    # It thinks unless `thinking` says not to. While it does, it takes no forced tool, and every turn with
    # calls must have the reasoning field.
    thinking_switch: bool = False
    unsigned_call_placeholder: str = ""
    # While it thinks, it takes no forced tool, and a tool loop's last turn must open with signed thinking.
    signed_thinking_rules: bool = False
    # It has no output schemas, but follows a tool's, so the answer is asked for as a call.
    schema_by_tool: bool = False
    temperature_excludes_top_p: bool = False
    # It takes one `cache_control` for the whole request, and places the mark itself.
    request_cache_mark: bool = False
    call_id_pattern: str = ""
    tool_name_pattern: str = ""
    pdf_block: Literal["file", "document_url"] = "file"
    # JSON mode is refused unless the prompt mentions JSON.
    json_mode_needs_mention: bool = False
    logprobs_is_a_count: bool = False
    # It cannot give a token's logprob without at least one alternative.
    logprobs_need_alternatives: bool = False
    # For a model that leans to one answer: a question's name -> the log-odds of Yes that mean an even
    # chance, and a factor for the distance from there.
    verdicts: dict[str, tuple[float, float]] = {}
    # It enforces only anchored schema patterns without classes such as `\d`, and ignores the rest.
    plain_patterns: bool = False
    # Converse serves many families, and these tell them apart.
    claude: bool = False
    # The model's own fields that switch reasoning on, by path; an empty value stands for the effort.
    # Without any, thinking is asked for in Claude's form.
    reasoning_fields: dict[str, str] = {}
    cites_documents: bool = False
    caches_unasked: bool = False  # A conversation with no cache marks is given some.
    caches_tools: bool = True  # A cache point may follow a tool, a call, a result or a PDF.
    caches_for_an_hour: bool = True
    result_media: tuple[str, ...] = ("image", "document")  # The blocks that a tool result may hold.
    result_status: bool = True
    tool_use_stands_alone: bool = False  # A turn with calls or results may hold nothing else.
    hoists_documents: bool = False  # Any but PDFs and cited ones are moved to the front of their turn.
    # Which request it takes for embeddings, where its provider has several, and the vector sizes on offer.
    embedding_body: Literal["", "cohere", "nova", "content"] = ""
    embedding_sizes: tuple[int, ...] = ()
    # Fields that point at state which the provider holds, or that change what it bills. Each is the end
    # of a path; one that starts with a dot is a whole path.
    guarded_fields: frozenset[str] = frozenset()
    # Where the files that were uploaded to the provider live, besides its own address.
    file_hosts: tuple[str, ...] = ()
    urls_need_type: bool = False  # It refuses a URL that comes without its exact media type.
    # On the price of tokens, for a service tier that the price list has no rates for.
    tier_factors: dict[str, float] = {}

    def allows(self, feature: Feature, native: bool) -> bool:
        return feature in self.has or (native and feature not in self.lacks)

    def will_reason(self, asked: Reasoning | None) -> bool:
        effort = asked.as_effort() if asked else None
        if effort is None:
            # Asking to see Claude's thinking switches it on.
            wanted = asked and (asked.budget or (asked.show and self.signed_thinking_rules))
            return bool(self.reasons_unasked or wanted)
        return effort != "none" or bool(self.reasons_unasked and self.nearest_effort(effort) != "none")

    def nearest_effort(self, effort: Effort) -> Effort:
        if not self.efforts or effort in self.efforts:
            return effort
        rank = EFFORTS.index
        # Asking for some reasoning must not switch it off.
        offered = [level for level in self.efforts if level != "none"] or self.efforts
        return min(offered, key=lambda level: (abs(rank(level) - rank(effort)), -rank(level)))
